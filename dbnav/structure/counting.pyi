import numpy as np

def table_scores(
    rows: np.ndarray,
    row_count: int,
    child: np.ndarray,
    states: int,
    columns: np.ndarray,
    sizes: np.ndarray,
    candidates: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    imagined: float,
) -> np.ndarray: ...
