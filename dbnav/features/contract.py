"""What a plug-in's output must be like, and errors that name the plug-in when it is not."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.feature import Feature
from dbnav.features.pipeline import Step
from dbnav.media.spool import blocks

LARGEST_VALUE = 1e30
"""Squares and sums of such values are still far from overflowing, so no later step needs to check."""

WIDEST = 20_000
"""Values a frame, for the steps that widen their input: a chain of them would grow without end."""

LATEST_S = 1e10  # times may count from 1970


def checked(step: Step, feature: object, source: object) -> Feature:
    """A plug-in's output as arrays, refused if it breaks the contract of `Feature`."""
    if not isinstance(feature, Feature):
        raise fault(step, source, f"returned {type(feature).__name__}, not a Feature")
    values, times = np.asarray(feature.values), np.asarray(feature.times, np.float64)
    if values.dtype.kind not in "biuf" or times.ndim != 1 or values.shape[:1] != times.shape:
        raise fault(
            step, source, f"gave {values.dtype} values of shape {values.shape} for times of shape {times.shape}"
        )
    if values.size == 0:
        raise fault(step, source, "gave no values")
    if not ((np.abs(times) <= LATEST_S).all() and (times[1:] > times[:-1]).all()):
        raise fault(step, source, f"gave times that do not rise, or pass {LATEST_S:g} s")
    if any((np.abs(block) > np.float32(LARGEST_VALUE)).any() for block in blocks(values)):
        raise fault(step, source, f"gave an infinite value, or one beyond {LARGEST_VALUE:g}")
    try:
        # As the cache will give it back, so that a later run sees what this one does.
        info = json.loads(json.dumps(dict(feature.info))) if feature.info else {}
    except (TypeError, ValueError) as error:
        raise fault(step, source, f"gave `info` that is not JSON: {error}") from None
    return replace(feature, values=values[:, None] if values.ndim == 1 else values, times=times, info=info)


def check_width(name: str, dim: int, source: object) -> None:
    if dim > WIDEST:
        raise DbnavError(f"{source}: '{name}' would give {dim:,} values a frame, and the limit is {WIDEST:,}.")


@contextmanager
def naming(step: Step, source: object) -> Iterator[None]:
    """Turn the failures that data can cause in any plug-in into errors that name it."""
    try:
        yield
    except MemoryError:
        raise fault(step, source, "needs more memory than there is") from None
    except np.linalg.LinAlgError as error:
        raise fault(step, source, f"cannot be computed from these values ({error})") from error


def fault(step: Step, source: object, what: str) -> DbnavError:
    return DbnavError(f"{source}: the feature '{step.name}' {what}.")
