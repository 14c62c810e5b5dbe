"""The facts of an explanation as text. What is long is cut short here, and stays whole in the facts."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len

WIDTH = 110
MOST_NODES, MOST_FORMS, MOST_LISTED, MOST_GROUPS, MOST_STAGES = 60, 4, 8, 6, 24

Facts = Mapping[str, Any]


def as_text(facts: Facts) -> str:
    sections = {"Nodes": _nodes, "Frontier": _frontier, "Stages": _stages, "Cost": _cost}
    sections |= {"Step by step": _forward} if facts["forward"] else {}
    if "kalman" in facts:
        sections = {"Nodes": _nodes, "Inference": _kalman} | (
            {"Step by step": _kalman_steps} if facts["forward"] else {}
        )
    lines = list(_heading(facts))
    for title, section in sections.items():
        lines += ["", title, "-" * len(title), *section(facts)]
    return "\n".join(line.rstrip() for line in lines)


def _heading(facts: Facts) -> Iterator[str]:
    yield _wrapped(": ".join(filter(None, [facts["name"], facts["description"]])))
    if facts["constants"]:
        yield _wrapped(f"Constants: {_assigned(facts['constants'])}")
    if facts["parameters"]:
        yield _wrapped(f"Parameters: {_assigned(facts['parameters'])}")
    for name, value in facts["inputs"].items():
        example = f" (an example; choose another with --input {name}=...)" if name in facts["example_inputs"] else ""
        yield _wrapped(f"Input: {name} = {value}{example}")


def _nodes(facts: Facts) -> Iterator[str]:
    for plate, instances in facts["plates"].items():
        yield _wrapped(f"Each {plate}.* node exists once for each of: {_listed(list(instances), 4)}.")
        for name, own in list(instances.items())[:MOST_LISTED]:
            if own:
                yield _wrapped(f"{name} has {_assigned(own)}", 2)
        yield ""
    for node in facts["nodes"][:MOST_NODES]:
        for form in node["forms"][:MOST_FORMS]:
            only = f" in {_listed(form['instances'], 3)}" if len(node["forms"]) > 1 else ""
            yield _wrapped(f"{node['name']}{only} ({form['role']}; {form['values']}) {form['description']}")
            for rule in form["rules"]:
                yield _wrapped(rule["text"], 4)
                yield from (f"        {line}" for line in rule["numbers"])
        yield from _rest(node["forms"], MOST_FORMS, f"forms of {node['name']}")
    yield from _rest(facts["nodes"], MOST_NODES, "nodes")
    if facts["until"]:
        yield _wrapped(f"A sequence ends at the first frame where this holds: {facts['until']}")


def _frontier(facts: Facts) -> Iterator[str]:
    frontier, clusters = facts["frontier"], facts["clusters"]
    count = sum(cluster["count"] for cluster in clusters)
    yield _wrapped(f"The future depends on the past only through: {_listed(frontier['variables']) or 'nothing'}.")
    if facts["sparse"]:
        yield _wrapped(
            f"They have {frontier['combinations']} combinations. Inference is approximate: the sparse frontier keeps "
            f"the likeliest, at most {frontier['states']:,} of them, and makes their successors as they are reached."
        )
        return
    if count == 1:
        yield f"Of their {frontier['combinations']} combinations, {frontier['states']:,} can be reached."
        beam = "the beam drops unlikely states"
        yield "Inference is " + ("exact: one cluster holds them all." if facts["exact"] else f"approximate: {beam}.")
        return
    yield f"They have {frontier['combinations']} combinations."
    why = f"an exact frame would need over {facts['budget']:,} arcs" if facts["inference"] == "auto" else "as asked"
    yield _wrapped(
        f"Inference is approximate ({why}). The factored frontier keeps a product of {count:,} clusters, with "
        f"{frontier['states']:,} states in all, and after each frame forgets how the clusters depend on each other."
    )
    if facts["inference"] == "auto":
        yield "This is what is tried first. The frames decide whether larger clusters or the sparse frontier answer."
    rows = [[f"{each['count']:,}", f"{each['states']:,}", _listed(each["variables"], 4)] for each in clusters]
    yield from _table(["clusters", "states each", "variables of the first"], rows[:MOST_GROUPS], ">><")
    yield from _rest(rows, MOST_GROUPS, "kinds of cluster")


def _stages(facts: Facts) -> Iterator[str]:
    if facts["sparse"]:
        yield "The stages depend on which states are kept, so they are made anew in every frame."
        return
    yield "A stage moves probability along its arcs, then multiplies in what it observes. Each later frame runs:"
    for step in facts["steps"][:MOST_GROUPS]:
        if len(facts["steps"]) > 1 or step["count"] > 1:
            does = f"gives {_listed(step['writes'], 4)}" if step["writes"] else "joins clusters"
            which = "A step" if step["count"] == 1 else f"{step['count']:,} steps of one shape, of which the first"
            yield _wrapped(f"{which} reads {step['reads_clusters']} of the clusters and {does}:")
        rows = [
            [str(number), *(f"{s[key]:,}" for key in ("states_in", "states_out", "arcs")), _listed(s["observes"], 3)]
            for number, s in enumerate(step["stages"][:MOST_STAGES], 1)
        ]
        yield from _table(["stage", "states in", "states out", "arcs", "observes"], rows, ">>>><")
        yield from _rest(step["stages"], MOST_STAGES, "stages")
    yield from _rest(facts["steps"], MOST_GROUPS, "kinds of step")


def _cost(facts: Facts) -> Iterator[str]:
    cost = facts["cost"]
    if facts["sparse"]:
        yield f"A frame has at most {cost['arcs']:,} arcs, and scores only the rows that they reach."
        return
    yield _wrapped(cost["rule"])
    rows = [["arcs", f"{cost['arcs']:,}"], ["rows scored", f"{cost['rows_scored']:,}"]]
    if cost["scoring_operations"] is not None:
        rows += [[f"operations, {part}", f"{cost[f'{part}_operations']:,}"] for part in ("forward", "smoothing")]
    rows.append(["numbers that smoothing keeps", f"{cost['numbers_kept']:,}"])
    yield from _table(["", "a frame"], rows, "<>")
    if cost["scoring_operations"] is None:
        yield "The cost of a row is not known until training gives each observed node its `dim`."


def _forward(facts: Facts) -> Iterator[str]:
    forward = facts["forward"]
    steps = forward["steps"]
    yield "predicted = p(state | earlier frames): the last frame's filtered numbers, moved along the arcs"
    if steps[0]["states"]:
        yield "likelihood = p(this frame | state);  product = predicted x likelihood;  filtered = product / total"
    else:
        yield "filtered = p(state | frames so far), as the factored frontier approximates it"
    for step in steps:
        seen = [f"{name} = {_observed(value)}" for name, value in step["observed"].items()]
        yield from ["", _wrapped(f"Frame {step['frame']}: {_listed(seen, 6) or 'nothing is observed'}")]
        yield from _joint(step) if step["states"] else ()
        kinds = ["filtered"] if step["states"] else ["predicted", "filtered"]
        if not step["states"] or len(facts["frontier"]["variables"]) > 1:  # One node's marginals are the table itself.
            for name, each in step["marginals"].items():
                yield f"  {name}, " + ";  ".join(f"{kind}: {_likeliest(each['states'], each[kind])}" for kind in kinds)
        total = f"total = {_exp(step['log_total'])}"
        if abs(step["carried"] - 1) > 1e-9:
            total += f", after a factor of {step['carried']:.6g} for getting here"
        yield f"  {total};  log p(frames so far) = {step['log_likelihood']:.6f}"
    yield from _whole_sequence(facts)


def _kalman(facts: Facts) -> Iterator[str]:
    system, frontier = facts["kalman"], facts["frontier"]
    carried = _listed([*system["state"], *frontier["variables"]]) or "nothing"
    yield _wrapped(f"The future depends on the past only through: {carried}.")
    yield _wrapped(
        f"Each frame's nodes are one Gaussian of dimension {system['frame_size']:,}: {_listed(system['nodes'])}. "
        "A Kalman step predicts them from the frames before, and then conditions them on the values that are present. "
        f"It carries on a mean and a covariance of dimension {system['state_size']:,}."
    )
    if not system["switches"]:
        yield "Inference is exact."
        return
    yield _wrapped(
        f"Which Gaussian it is depends on {_listed(system['switches'])}, so the posterior is a mixture that grows "
        f"with every frame. Inference is approximate: the collapsing filter takes up to {system['steps']:,} Kalman "
        f"steps a frame, and merges their results into one Gaussian for each of {frontier['states']:,} discrete states."
    )


def _kalman_steps(facts: Facts) -> Iterator[str]:
    yield "predicted: given earlier frames;  filtered: given this frame too;  a Gaussian is its mean +- its deviation"
    for step in facts["forward"]["steps"]:
        seen = [f"{name} = {_observed(value)}" for name, value in step["observed"].items()]
        yield from ["", _wrapped(f"Frame {step['frame']}: {_listed(seen, 6) or 'nothing is observed'}")]
        rows = [[name, *map(_belief, each.values())] for name, each in step["marginals"].items()]
        yield from _table(["", "predicted", "filtered"], rows, "<<<")
        total = f"p(this frame | earlier frames) = {_exp(step['log_total'])}"
        yield f"  {total};  log p(frames so far) = {step['log_likelihood']:.6f}"
    yield from _whole_sequence(facts)


def _belief(belief: Facts) -> str:
    if "states" in belief:
        return _likeliest(belief["states"], belief["probabilities"])
    return _listed([f"{m:.5g} +- {d:.4g}" for m, d in zip(belief["mean"], belief["deviation"], strict=True)], 2)


def _whole_sequence(facts: Facts) -> Iterator[str]:
    forward, steps = facts["forward"], facts["forward"]["steps"]
    yield ""
    if len(steps) < forward["frames"]:
        yield f"These are the first {len(steps)} of {forward['frames']:,} frames."
    ending = ", which counts that the sequence ends there" if facts["until"] else ""
    yield f"Log-likelihood of the whole sequence{ending}: {forward['score']:.6f}"


def _joint(step: Facts) -> Iterator[str]:
    names = list(step["states"][0]["state"])
    rows = [
        [
            *map(str, row["state"].values()),
            *(f"{p:.4g}" for p in (row["predicted"], row["likelihood"], row["predicted"] * row["likelihood"])),
            f"{row['filtered']:.4g}",
        ]
        for row in step["states"]
    ]
    yield from _table([*names, "predicted", "likelihood", "product", "filtered"], rows, "<" * len(names) + ">>>>")
    if step["states_left_out"]:
        yield f"  ... and {step['states_left_out']:,} less likely states"


def _likeliest(states: Sequence[Any], probabilities: Sequence[float]) -> str:
    shown = [index for index in sorted(np.argsort(probabilities)[-4:]) if probabilities[index] > 0]
    more = ", ..." if np.count_nonzero(probabilities) > len(shown) else ""
    return ", ".join(f"p({states[index]}) = {probabilities[index]:.4g}" for index in shown) + more


def _exp(log: float) -> str:
    return f"{math.exp(log):.6g}" if abs(log) < 700 else f"exp({log:.6g})"


def _observed(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    return f"{value[0]:g}" if len(value) == 1 else f"[{_listed([f'{number:g}' for number in value], 3)}]"


def _table(header: list[str], rows: Sequence[list[str]], sides: str) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = zip(row, sides, widths, strict=True)
        yield "  " + "  ".join(f"{cell:{side}{width + len(cell) - cell_len(cell)}}" for cell, side, width in cells)


def _assigned(values: Mapping[str, str]) -> str:
    return _listed([f"{name}={value}" for name, value in values.items()], 12)


def _listed(items: Sequence[str], most: int = MOST_LISTED) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def _rest(items: Sequence[Any], shown: int, what: str) -> list[str]:
    return [f"  ... and {len(items) - shown:,} more {what}; --json has them all"] if len(items) > shown else []


def _wrapped(text: str, indent: int = 0) -> str:
    first = " " * indent
    later = first + "  " if indent else ""
    return textwrap.TextWrapper(WIDTH, first, later, break_long_words=False, break_on_hyphens=False).fill(text)
