"""What the readers of all label formats give."""

import re
from dataclasses import dataclass

MAX_BYTES = 2**26
PAUSES = (
    *("", "sil", "sp", "pau", "h#", "epi", "silence", "<sil>", "<p:>"),
    *("sent-start", "sent-end", "!enter", "!exit"),
)
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?")


@dataclass(frozen=True)
class Span:
    """A label and its times, in seconds from the start of the recording."""

    label: str
    start_s: float
    end_s: float


Tiers = dict[str, list[tuple[int, Span]]]
"""Each tier's spans, with their lines in the file."""
