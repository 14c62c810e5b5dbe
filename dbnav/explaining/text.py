"""The facts of an explanation as text. What is long is cut short here, and stays whole in the facts."""

import re
from collections.abc import Callable, Iterator

from dbnav.explaining import factorisation, worked_text
from dbnav.explaining.formatting import MOST_LISTED, Facts, assigned, listed, rest, table, wrapped

MOST_NODES, MOST_FORMS, MOST_GROUPS, MOST_STAGES = 60, 4, 6, 24
JOINT = "Joint distribution"


def as_text(facts: Facts) -> str:
    lines = list(_heading(facts))
    for title, section in _sections(facts).items():
        lines += ["", title, "-" * len(title), *section(facts)]
    return "\n".join(line.rstrip() for line in lines)


def as_markdown(facts: Facts) -> str:
    """The same text for a notebook, with the joint distribution typeset."""
    parts = [_fenced(_heading(facts))]
    for title, section in _sections(facts).items():
        parts.append(f"**{title}**")
        if title == JOINT:
            parts += [f"$$\n{factorisation.as_latex(facts['factorisation'])}\n$$", _fenced(_joint_notes(facts))]
        else:
            parts.append(_fenced(section(facts)))
    return "\n\n".join(parts)


def _sections(facts: Facts) -> dict[str, Callable[[Facts], Iterator[str]]]:
    is_gaussian = "kalman" in facts
    sections: dict[str, Callable[[Facts], Iterator[str]]] = {"Nodes": _nodes, JOINT: _joint}
    sections |= {"Inference": _kalman} if is_gaussian else {"Frontier": _frontier}
    if facts["forward"]:
        sections["Forward pass"] = worked_text.kalman_lines if is_gaussian else worked_text.forward_lines
    if facts["backward"]:
        sections["Backward pass"] = worked_text.backward_lines
    if facts["viterbi"]:
        sections["Viterbi"] = worked_text.viterbi_lines
    if facts["em"]:
        sections["One step of EM"] = worked_text.em_lines
    if not is_gaussian:
        sections |= {"Stages": _stages, "Cost": _cost}
    return sections


def _fenced(lines: Iterator[str]) -> str:
    """A block of Markdown in which nothing is read as markup."""
    text = "\n".join(line.rstrip() for line in lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _joint(facts: Facts) -> Iterator[str]:
    yield from factorisation.as_lines(facts["factorisation"])
    yield from _joint_notes(facts)


def _joint_notes(facts: Facts) -> Iterator[str]:
    notes = ["Where a parent would lie before the first frame, the node's rule for the first frames takes its place."]
    if any(factor["deterministic"] for group in facts["factorisation"] for factor in group["factors"]):
        notes.append("1{x = f(...)} is 1 where x has the value that its rule gives, and 0 elsewhere.")
    if given := [node["name"] for node in facts["nodes"] if node["forms"][0]["role"] == "given"]:
        notes.append(f"All of it is conditional on {listed(given)}.")
    if facts["until"]:
        notes.append(f"The product counts only if the last frame is the first where this holds: {facts['until']}")
    yield from map(wrapped, notes)


def _heading(facts: Facts) -> Iterator[str]:
    yield wrapped(": ".join(filter(None, [facts["name"], facts["description"]])))
    if facts["constants"]:
        yield wrapped(f"Constants: {assigned(facts['constants'])}")
    if facts["parameters"]:
        yield wrapped(f"Parameters: {assigned(facts['parameters'])}")
    for name, value in facts["inputs"].items():
        example = f" (an example; choose another with --input {name}=...)" if name in facts["example_inputs"] else ""
        yield wrapped(f"Input: {name} = {value}{example}")


def _nodes(facts: Facts) -> Iterator[str]:
    for plate, instances in facts["plates"].items():
        yield wrapped(f"Each {plate}.* node exists once for each of: {listed(list(instances), 4)}.")
        for name, own in list(instances.items())[:MOST_LISTED]:
            if own:
                yield wrapped(f"{name} has {assigned(own)}", 2)
        yield ""
    for node in facts["nodes"][:MOST_NODES]:
        for form in node["forms"][:MOST_FORMS]:
            only = f" in {listed(form['instances'], 3)}" if len(node["forms"]) > 1 else ""
            yield wrapped(f"{node['name']}{only} ({form['role']}; {form['values']})")
            if form["description"]:
                yield wrapped(form["description"], 2)
            for rule in form["rules"]:
                yield wrapped(rule["text"], 4)
                yield from (f"        {line}" for line in rule["numbers"])
        yield from rest(node["forms"], MOST_FORMS, f"forms of {node['name']}")
    yield from rest(facts["nodes"], MOST_NODES, "nodes")
    if facts["until"]:
        yield wrapped(f"A sequence ends at the first frame where this holds: {facts['until']}")


def _frontier(facts: Facts) -> Iterator[str]:
    frontier, clusters = facts["frontier"], facts["clusters"]
    count = sum(cluster["count"] for cluster in clusters)
    yield wrapped(f"The future depends on the past only through: {listed(frontier['variables']) or 'nothing'}.")
    if facts["known"]:
        yield wrapped(f"These are observed in every frame, so they only pick rows of tables: {listed(facts['known'])}.")
    if facts["sparse"]:
        yield wrapped(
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
    yield wrapped(
        f"Inference is approximate ({why}). The factored frontier keeps a product of {count:,} clusters, with "
        f"{frontier['states']:,} states in all, and after each frame forgets how the clusters depend on each other."
    )
    if facts["inference"] == "auto":
        yield "This is what is tried first. The frames decide whether larger clusters or the sparse frontier answer."
    rows = [[f"{each['count']:,}", f"{each['states']:,}", listed(each["variables"], 4)] for each in clusters]
    yield from table(["clusters", "states each", "variables of the first"], rows[:MOST_GROUPS], ">><")
    yield from rest(rows, MOST_GROUPS, "kinds of cluster")


def _kalman(facts: Facts) -> Iterator[str]:
    system, frontier = facts["kalman"], facts["frontier"]
    carried = listed([*system["state"], *frontier["variables"]]) or "nothing"
    yield wrapped(f"The future depends on the past only through: {carried}.")
    yield wrapped(
        f"Each frame's nodes are one Gaussian of dimension {system['frame_size']:,}: {listed(system['nodes'])}. "
        "A Kalman step predicts them from the frames before, and then conditions them on the values that are present. "
        f"It carries on a mean and a covariance of dimension {system['state_size']:,}."
    )
    if not system["switches"]:
        yield "Inference is exact."
        return
    yield wrapped(
        f"Which Gaussian it is depends on {listed(system['switches'])}, so the posterior is a mixture that grows "
        f"with every frame. Inference is approximate: the collapsing filter takes up to {system['steps']:,} Kalman "
        f"steps a frame, and merges their results into one Gaussian for each of {frontier['states']:,} discrete states."
    )


def _stages(facts: Facts) -> Iterator[str]:
    if facts["sparse"]:
        yield "The stages depend on which states are kept, so they are made anew in every frame."
        return
    if facts["products"]:
        yield "The plan holds every combination and lists no arcs: each stage is a matrix product along one axis."
    yield "A stage moves probability along its arcs, then multiplies in what it observes. Each later frame runs:"
    for step in facts["steps"][:MOST_GROUPS]:
        if len(facts["steps"]) > 1 or step["count"] > 1:
            does = f"gives {listed(step['writes'], 4)}" if step["writes"] else "joins clusters"
            which = "A step" if step["count"] == 1 else f"{step['count']:,} steps of one shape, of which the first"
            yield wrapped(f"{which} reads {step['reads_clusters']} of the clusters and {does}:")
        rows = [
            [str(number), *(f"{s[key]:,}" for key in ("states_in", "states_out", "arcs")), listed(s["observes"], 3)]
            for number, s in enumerate(step["stages"][:MOST_STAGES], 1)
        ]
        yield from table(["stage", "states in", "states out", "arcs", "observes"], rows, ">>>><")
        yield from rest(step["stages"], MOST_STAGES, "stages")
    yield from rest(facts["steps"], MOST_GROUPS, "kinds of step")


def _cost(facts: Facts) -> Iterator[str]:
    cost = facts["cost"]
    if facts["sparse"]:
        yield f"A frame has at most {cost['arcs']:,} arcs, and scores only the rows that they reach."
        return
    yield wrapped(cost["rule"])
    rows = [["arcs", f"{cost['arcs']:,}"], ["rows scored", f"{cost['rows_scored']:,}"]]
    if cost["scoring_operations"] is not None:
        rows += [[f"operations, {part}", f"{cost[f'{part}_operations']:,}"] for part in ("forward", "smoothing")]
    rows.append(["numbers that smoothing keeps", f"{cost['numbers_kept']:,}"])
    yield from table(["", "a frame"], rows, "<>")
    if cost["scoring_operations"] is None:
        yield "The cost of a row is not known until training gives each observed node its `dim`."
