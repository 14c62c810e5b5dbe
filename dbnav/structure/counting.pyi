from collections.abc import Collection

import numpy as np

class TableScorer:
    def __init__(
        self,
        columns: np.ndarray,
        sizes: np.ndarray,
        child: int,
        repeats: np.ndarray,
        unit: float,
        penalty: float,
        imagined: float,
    ) -> None: ...
    def with_each(self, parents: Collection[int], candidates: np.ndarray) -> np.ndarray: ...
