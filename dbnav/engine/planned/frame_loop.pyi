from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dbnav.engine.interface import Belief, Filtered
from dbnav.language.states import States

class Writer:
    def __init__(
        self, name: str, array: np.ndarray, states: States | None, check: Callable[[], bool] | None, is_required: bool
    ) -> None: ...

class FrameLoop:
    def __init__(
        self,
        writers: list[Writer],
        scorers: list[Callable[[], None]],
        filter_frame: Callable[[int], float],
        carry: np.ndarray,
        posteriors: dict[str, np.ndarray] | Callable[[], dict[str, np.ndarray]],
    ) -> None: ...
    def advance(self, belief: Belief, frame: Mapping[str, Any]) -> Filtered | None: ...
