"""One line that shows how long training is getting on, in a terminal or a notebook."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

DELAY_S = 2.0
"""Work that ends sooner shows nothing."""
INTERVAL_S = 0.2


class Progress:
    """The line is rewritten in place on stderr, and wiped at the end."""

    def __init__(self, title: str, wanted: bool | None) -> None:
        """If `wanted` is None, the line is shown where someone is likely to be watching."""
        self.title, self.wanted = title, _is_watched() if wanted is None else wanted
        self._started = time.monotonic()
        self._due, self._width, self._state = self._started + DELAY_S, 0, ""
        self.task = ""
        """What is put before every state, such as which of several runs this is."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._width:
            _write(f"\r{' ' * self._width}\r")

    def show(self, state: str) -> None:
        self._state = state
        self.refresh()

    def refresh(self) -> None:
        if not self.wanted or (now := time.monotonic()) < self._due:
            return
        line = f"{self.title}: {self.task}{self._state} ({now - self._started:.0f} s)"
        _write(f"\r{line:{self._width or 1}}")
        self._due, self._width = now + INTERVAL_S, max(self._width, len(line))


def _is_watched() -> bool:
    """Models that are trained side by side in threads would write over each other."""
    if sys.stderr is None or threading.current_thread() is not threading.main_thread():
        return False
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
