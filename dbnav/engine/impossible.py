"""The errors for sequences that a model cannot explain."""

from dbnav.engine.evidence import SequenceError

MOST_RESOLVED = 4e15
"""Past a log-likelihood of this size the exponents are no longer exact, and so states cannot be told apart."""
TOO_UNLIKELY = (
    f"its log-likelihood passes {MOST_RESOLVED:g} in size, where states cannot be told apart. Are its values in "
    "the model's units? A missing value must be NaN, not a huge number"
)


class ImpossibleEvidence(SequenceError):
    """The model gives a sequence probability zero, or as good as zero."""


def impossible_frame(sequence: int, frame: int) -> ImpossibleEvidence:
    """The error for a sequence that is possible up to the frame before this one."""
    return ImpossibleEvidence(
        sequence, f"frame {frame} is impossible under the model, given the frames before it", frame
    )


def impossible_ending(sequence: int, length: int) -> ImpossibleEvidence:
    """The error for a sequence whose frames are all possible, but which cannot stop after them."""
    cause = f"the model cannot end at its last frame, frame {length - 1}; it may be too short for `until` to hold"
    return ImpossibleEvidence(sequence, cause, length - 1)
