import numpy as np

def anneal(
    cells: np.ndarray,
    limits: np.ndarray,
    slots: np.ndarray,
    origins: np.ndarray,
    arrows: np.ndarray,
    draws: np.ndarray,
    temperatures: np.ndarray,
    pinned: int,
) -> None: ...
