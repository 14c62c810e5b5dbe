"""Printing: results on stdout; notes, warnings and progress on stderr."""

import json
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


def say(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr, flush=True)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Such as "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, thing: str) -> str:
    """Such as "1 frame" or "2,000 frames"."""
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def print_json(report: Mapping[str, Any]) -> None:
    """JSON has neither infinity nor NaN, so they become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: finite(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [finite(each) for each in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(report)))


@contextmanager
def plain_warnings() -> Iterator[dict[str, Warning | str]]:
    """Prints each distinct warning as a plain line, and yields the texts so far with their warnings."""
    shown: dict[str, Warning | str] = {}

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            say([str(message)])
        shown[str(message)] = message

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.simplefilter("ignore", DeprecationWarning)  # some libraries' are a UserWarning too
        warnings.showwarning = show
        yield shown


@contextmanager
def progress(first: str) -> Iterator[Callable[[int, int, str], None]]:
    """Yield a function of how many tasks are done, their number and a description. It draws a bar, or logs lines."""
    if not sys.stderr.isatty():
        yield lambda done, total, text: say([f"[{done}/{total}] {text}"])
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(first), total=None)
        yield lambda done, total, text: bar.update(task, completed=done, total=total, description=escape(text))
