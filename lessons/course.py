"""What the lessons share: sliders, sound, and the check of an exercise. The right answers are at the end."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Audio, display

from dbnav.media.audio import read_audio
from dbnav.media.recording import Recording


def sliders(show: Callable[..., Any], **choices: Iterable[Any]) -> ipywidgets.interactive:
    """A slider for each of a function's arguments, starting at its default or else at its first choice.

    Moving one shows the function's result anew.
    """

    def shown(**values: Any) -> None:
        result = show(**values)
        plt.show()
        if result is not None:
            display(result)

    controls = {}
    for name, values in choices.items():
        options, default = list(values), inspect.signature(show).parameters[name].default
        start = default if default in options else options[0]
        controls[name] = ipywidgets.SelectionSlider(
            options=options, value=start, continuous_update=False, style={"description_width": "initial"}
        )
    return ipywidgets.interactive(shown, **controls)


def play(recording: Recording) -> Audio:
    """A player for a recording's sound, with any noise that has been added to it."""
    sound = read_audio(recording.path)
    if recording.noise:
        sound = sound.with_noise(recording.noise)
    return Audio(sound.samples, rate=sound.rate_hz)


class Answer(NamedTuple):
    """A word or a truth value, or a number that may be off by `tolerance`."""

    value: str | bool | float
    hint: str
    tolerance: float = 0.0


def check(exercise: str, answer: Any = ...) -> None:
    """Print whether an answer is right, and a hint if it is not."""
    if exercise not in ANSWERS:
        raise ValueError(f"there is no exercise {exercise!r}; they are named as in '1.2'")
    right = ANSWERS[exercise]
    if answer is ...:
        print(f"{exercise}: put your answer in place of the dots.")
    elif _is_right(answer, right):
        print(f"{exercise}: right.")
    else:
        print(f"{exercise}: not yet. {right.hint}")


def _is_right(answer: Any, right: Answer) -> bool:
    if isinstance(right.value, str):
        return str(answer).strip().casefold() == right.value.casefold()
    if isinstance(answer, str) or np.size(answer) != 1 or not isinstance(np.asarray(answer).item(), int | float):
        return False
    return bool(abs(np.asarray(answer).item() - right.value) <= right.tolerance)


ANSWERS = {
    "1.1": Answer(0.578, "Give one number. The file has variances, and a density needs their roots.", 0.005),
    "1.2": Answer(1 / 3, "In the end, as much probability flows into `speaking` as out of it.", 0.005),
    "1.3": Answer(2, "Give a number of states. A lower `model.bic(heard)` is better."),
    "2.1": Answer(0, "Count the rows of `plain.tests` that compare two kinds of fusion and are `significant`."),
    "2.2": Answer(1, "Count the nodes of `dbnav.load('feature-fusion').graph.nodes` that are `observed`."),
    "2.3": Answer("robust", "Give a protocol's name. Try `run(['avcm'], 'robust')`."),
    "2.4": Answer(0.1, "The log-likelihood ratio of two Gaussians of one variance is divided by that variance.", 0.005),
    "3.1": Answer(0, "Give milliseconds. Can a path of CHMM have the streams in different words?"),
    "3.2": Answer(10, "Subtract CHMM's `plan(inputs).sizes[0]` from AVCM's."),
    "3.3": Answer(False, "Answer True or False. Compare the moments at which a stream may go first."),
    "4.1": Answer(0, "What does the factored frontier throw away if the chains are independent?", 1e-6),
    "4.2": Answer(False, "Answer with the result's `exact`."),
    "4.3": Answer("exact", "Answer 'exact' or 'ff', by the `arcs` of the two plans."),
    "5.1": Answer(0.49, "Fit and test on the same 100 frames, and take the root of R squared.", 0.08),
    "5.2": Answer("rises", "Answer 'rises' or 'falls'. How many of the frames are really independent?"),
    "5.3": Answer(0.2, "Give the weight, 1 or 0.2, whose `detector` has the lower log loss."),
    "6.1": Answer(0, "Count the rows of `found.tests` that are `significant`."),
    "6.2": Answer(31, "Use two words, and add up the lattice's `allowed`."),
    "6.3": Answer(3, "Count the observed nodes of your model."),
    "7.1": Answer(5, "With no readings, each frame only adds the variance of the speaker's movement.", 0.01),
    "7.2": Answer(False, "Answer True or False. Does a slow slide look like the failure that the model describes?"),
    "8.1": Answer(0.9878, "Squaring the probabilities squares the odds. Give the probability after two frames.", 0.001),
    "8.2": Answer(False, "Answer True or False. Compare `smooth` with `sweeps=20` to the exact result."),
    "8.3": Answer(80, "Each of the ten clusters holds both words and one noise."),
    "9.1": Answer(3.80, "Count the free parameters that the parent adds, and use the natural logarithm.", 0.01),
    "9.2": Answer("prev(intent)", "Look at the learnt model's drawing. A parent in the frame before is prev(NAME)."),
    "9.3": Answer(False, "Answer True or False. Fit both graphs with `prior: 0`, and compare their scores."),
}
