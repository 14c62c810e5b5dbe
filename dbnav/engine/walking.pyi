from collections.abc import Callable, Sequence

import numpy as np

class Drawer:
    def __init__(
        self,
        column: int,
        height: int,
        parents: Sequence[tuple[int, int]],
        covariates: Sequence[tuple[int, int]],
        supply: Callable[[int, np.ndarray], np.ndarray],
        chooses: bool,
        certain: bool,
        stocked: bool,
    ) -> None: ...

def walk(drawers: list[Drawer], values: np.ndarray, start: int, stop: int, lengths: np.ndarray) -> None: ...
