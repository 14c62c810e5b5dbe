"""The worked numbers of an explanation as text: the forward and backward passes, Viterbi, and a step of EM."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dbnav.explaining.formatting import Facts, listed, table, wrapped

MOST_TERMS = 3


def forward_lines(facts: Facts) -> Iterator[str]:
    forward = facts["forward"]
    steps = forward["steps"]
    yield "predicted = p(state | earlier frames): the last frame's filtered numbers, moved along the arcs"
    if steps[0]["states"]:
        yield "likelihood = p(this frame | state);  product = predicted x likelihood;  filtered = product / total"
    else:
        yield "filtered = p(state | frames so far). The frontier is too large for a joint table, or is factored."
    for step in steps:
        yield from ["", _frame_heading(step)]
        if step["states"]:
            yield from _joint(step)
        kinds = ["filtered"] if step["states"] else ["predicted", "filtered"]
        if not step["states"] or len(facts["frontier"]["variables"]) > 1:  # One node's marginals are the table itself.
            for name, each in step["marginals"].items():
                yield f"  {name}, " + ";  ".join(f"{kind}: {_likeliest(each['states'], each[kind])}" for kind in kinds)
        total = f"total = {_exp(step['log_total'])}"
        if abs(step["carried"] - 1) > 1e-9:
            total += f", after a factor of {step['carried']:.6g} for getting here"
        yield f"  {total};  log p(frames so far) = {step['log_likelihood']:.6f}"
    yield from _whole_sequence(facts)


def kalman_lines(facts: Facts) -> Iterator[str]:
    yield "predicted: given earlier frames;  filtered: given this frame too;  a Gaussian is its mean +- its deviation"
    for step in facts["forward"]["steps"]:
        yield from ["", _frame_heading(step)]
        rows = [[name, *map(_belief, each.values())] for name, each in step["marginals"].items()]
        yield from table(["", "predicted", "filtered"], rows, "<<<")
        total = f"p(this frame | earlier frames) = {_exp(step['log_total'])}"
        yield f"  {total};  log p(frames so far) = {step['log_likelihood']:.6f}"
    yield from _whole_sequence(facts)


def _frame_heading(step: Facts) -> str:
    seen = [f"{name} = {_observed(value)}" for name, value in step["observed"].items()]
    return wrapped(f"Frame {step['frame']}: {listed(seen, 6) or 'nothing is observed'}")


def _belief(belief: Facts) -> str:
    if "states" in belief:
        return _likeliest(belief["states"], belief["probabilities"])
    return listed([f"{m:.5g} +- {d:.4g}" for m, d in zip(belief["mean"], belief["deviation"], strict=True)], 2)


def _whole_sequence(facts: Facts) -> Iterator[str]:
    forward, steps = facts["forward"], facts["forward"]["steps"]
    yield ""
    if len(steps) < forward["frames"]:
        yield f"These are the first {len(steps)} of {forward['frames']:,} frames."
    ending = ", which counts that the sequence ends there" if facts["until"] else ""
    yield f"Log-likelihood of the whole sequence{ending}: {forward['score']:.6f}"


def backward_lines(facts: Facts) -> Iterator[str]:
    steps, marginals = facts["backward"]["steps"], facts["backward"]["smoothed"]
    if steps:
        ending = "the probability that the sequence ends there" if facts["until"] else "1"
        yield wrapped(f"backward = p(later frames | state). In the last frame it is {ending}. Before that, it is a sum")
        yield "  over the next frame's states of: move x their backward;  move = p(next state, next frame | state)"
        yield "smoothed = p(state | all frames) = filtered x backward, divided by the total of those products"
    else:
        yield "smoothed = p(state | all frames). The sums are worked only for a small frontier of discrete nodes."
    for step in reversed(steps):
        is_last = step["frame"] == facts["forward"]["frames"] - 1
        rows = [
            [
                *map(str, row["state"].values()),
                f"{row['filtered']:.4g}",
                "" if is_last else _sum(row["terms"]),
                _exp(row["log_backward"], 4),
                f"{row['smoothed']:.4g}",
            ]
            for row in step["states"]
        ]
        yield from ["", f"Frame {step['frame']}"]
        yield from _state_table(step, ["filtered", "sum of move x backward", "backward", "smoothed"], rows, "><>>")
    yield ""
    for name, each in marginals.items():
        yield f"{name}, smoothed:"
        yield from (f"  frame {t}: {_belief(belief)}" for t, belief in enumerate(each))


def viterbi_lines(facts: Facts) -> Iterator[str]:
    viterbi = facts["viterbi"]
    if viterbi["steps"]:
        yield "best = p(the likeliest path to this state, frames so far): the forward pass with max in place of sum."
        yield "Each state notes where that path came from. Following those notes back from the end gives the path *."
    for step in viterbi["steps"]:
        rows = [
            [
                *map(str, row["state"].values()),
                " ".join(map(str, (row["from"] or {}).values())),
                *(_exp(row[key], 4) for key in ("log_before", "log_move", "log_best")),
                "*" if row["on_path"] else "",
            ]
            for row in step["states"]
        ]
        yield from ["", f"Frame {step['frame']}"]
        yield from _state_table(step, ["from", "its best", "x move", "= best", ""], rows, "<>>><")
    if viterbi["steps"]:
        yield ""
    for name, states in viterbi["path"].items():
        more = " ..." if len(states) < facts["forward"]["frames"] else ""
        yield wrapped(f"The best path of {name}: {' '.join(map(str, states))}{more}")
    yield f"log p(that path, all frames) = {viterbi['log_probability']:.6f}"


def em_lines(facts: Facts) -> Iterator[str]:
    em = facts["em"]
    if em["refused"]:
        yield wrapped(f"These frames cannot train the model: {em['refused']}")
        return
    yield wrapped(
        "E step: add up, over the frames, the smoothed probability that each entry of a table was used. That is its "
        "expected count. M step: the new entry is its share of the row's counts. Other distributions are fitted to the "
        "frames with those probabilities as weights, so a Gaussian's new mean is a weighted mean. `after` is what "
        "`fit` gives, with any priors and shared numbers; a model with `prior: 0` has no weak prior."
    )
    for update in em["updates"]:
        keys = [key for key in ("before", "count", "share", "after") if all(key in row for row in update["rows"])]
        rows = [[row["given"], row["number"], *(f"{row[key]:.4g}" for key in keys)] for row in update["rows"]]
        yield from ["", update["name"], *table(["given", "", *keys], rows, "<<" + ">" * len(keys))]
        if update["rows_left_out"]:
            yield f"  ... and {update['rows_left_out']:,} more numbers"
    if em["updates_left_out"]:
        yield f"... and {em['updates_left_out']:,} more distributions"
    yield from ["", f"The log-likelihood goes from {em['score_before']:.6f} to {em['score_after']:.6f}."]


def _state_table(step: Facts, columns: list[str], rows: list[list[str]], sides: str) -> Iterator[str]:
    """A line for each of a frame's states. The `rows` start with the state's labels, and go on with the `columns`."""
    names = list(step["states"][0]["state"])
    yield from table([*names, *columns], rows, "<" * len(names) + sides)
    if step["states_left_out"]:
        yield f"  ... and {step['states_left_out']:,} less likely states"


def _sum(terms: Sequence[Facts]) -> str:
    products = [f"{_exp(term['log_move'], 4)} x {_exp(term['log_backward'], 4)}" for term in terms[:MOST_TERMS]]
    return " + ".join([*products, "..."] if len(terms) > MOST_TERMS else products)


def _joint(step: Facts) -> Iterator[str]:
    """One frame of the forward pass. It goes by logarithms, because an outlier's likelihood underflows."""
    rows = []
    for row in step["states"]:
        log_product = math.log(row["filtered"]) + step["log_total"] if row["filtered"] > 0 else None
        numbers = f"{row['predicted']:.4g}", _exp(row["log_likelihood"], 4), _exp(log_product, 4)
        rows.append([*map(str, row["state"].values()), *numbers, f"{row['filtered']:.4g}"])
    yield from _state_table(step, ["predicted", "likelihood", "product", "filtered"], rows, ">>>>")


def _likeliest(states: Sequence[Any], probabilities: Sequence[float]) -> str:
    shown = [index for index in sorted(np.argsort(probabilities)[-4:]) if probabilities[index] > 0]
    more = ", ..." if np.count_nonzero(probabilities) > len(shown) else ""
    return ", ".join(f"p({states[index]}) = {probabilities[index]:.4g}" for index in shown) + more


def _exp(log: float | None, digits: int = 6) -> str:
    """The number that has this logarithm. None stands for the logarithm of 0."""
    if log is None:
        return "0"
    return f"{math.exp(log):.{digits}g}" if abs(log) < 700 else f"exp({log:.6g})"


def _observed(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    return f"{value[0]:g}" if len(value) == 1 else f"[{listed([f'{number:g}' for number in value], 3)}]"
