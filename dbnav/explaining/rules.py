"""Each node's rule in words. The instances of a plate that read alike are said once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dbnav.cpds import Categorical, Distribution
from dbnav.cpds.named import NamedParameter
from dbnav.language.declaration import UNSCORED, Declaration
from dbnav.language.graph import Graph, Node, Rule
from dbnav.language.source import Entry
from dbnav.model import Model

SHOWN_ROWS, SHOWN_NUMBERS, SHOWN_VALUE = 8, 12, 60
"""Larger distributions and constants are of no use to a reader with a pencil."""

NOT_DRAWN = {
    UNSCORED: "taken from the data, and not scored",
    "integers": "looked up in a table of learnt integers",
    "soft_evidence": "scored by an outside classifier",
}


def generic_name(graph: Graph, name: str) -> str:
    """`stream.state` for `audio.state`."""
    _, scope = graph.written[name]
    return scope.plate.name + name.removeprefix(scope.instance) if scope.plate else name


def rule_facts(model: Model) -> dict[str, Any]:
    """The constants, named parameters, plates and nodes. A plate's node has a form for each way that it reads."""
    graph = model.graph
    groups: dict[str, dict[str, dict[str, Any]]] = {}
    for name, (entry, scope) in graph.written.items():
        said = _node(model, graph.nodes[name], entry, scope.instance)
        alike = groups.setdefault(generic_name(graph, name), {}).setdefault(repr(said), {**said, "instances": []})
        if scope.plate:
            alike["instances"].append(scope.instance)
    plates = {
        name: {
            instance: {key: _value(entry.plain()) for key, entry in own.items()}
            for instance, own in zip(plate.instances, plate.constants, strict=True)
        }
        for name, plate in graph.plates.items()
    }
    return {
        "constants": {name: _value(value) for name, value in model.constants.items()},
        "parameters": {
            name: _vector(each.shaped()["value"]) if each.ready else "(no value until it is trained)"
            for name, each in model.distributions.items()
            if isinstance(each, NamedParameter)
        },
        "plates": plates,
        "nodes": [{"name": name, "forms": list(forms.values())} for name, forms in groups.items()],
        "until": graph.until and graph.until.text,
    }


def _node(model: Model, node: Node, entry: Entry, instance: str) -> dict[str, Any]:
    """A node's role, values, description and rules, in words."""
    parts = entry.mapping()
    role = "given" if node.given else "observed" if node.observed else "computed" if node.is_deterministic else "hidden"
    dim = next((model.distributions[rule.parameter].dim for rule in node.rules if rule.parameter), node.dim)
    if node.states is None:
        values = f"{dim} number{'s' if dim > 1 else ''}" if dim else "a vector"
    elif instance and isinstance(typed := parts["states"].value, str) and not node.states.length_of:
        values = f"states: {_one_line(typed)}"  # each instance may have its own number of them
    else:
        values = f"states: {node.states}"
    first = "In the first frame" if node.order < 2 else f"In the first {node.order} frames"
    rules = list(_cases(model, node.initial, instance, "Once for the whole sequence" if node.static else first))
    if not node.static:
        rules += _cases(model, node.rules, instance, "After that" if node.initial else "")
    if node.given:
        how_often = "once for the whole sequence" if node.static else "in every frame"
        rules.append({"text": f"The data supply it {how_often}. It has no distribution.", "numbers": []})
    if node.weight:
        rules.append({"text": f"Its log-likelihood is multiplied by {node.weight.text}.", "numbers": []})
    description = _one_line(parts["description"].text()) if "description" in parts else ""
    return {"role": role, "values": values, "description": description, "rules": rules}


def _cases(model: Model, rules: tuple[Rule, ...], instance: str, when: str) -> Iterator[dict[str, Any]]:
    """A sentence and the lines of numbers for each rule. The first sentence opens with `when`."""
    for number, rule in enumerate(rules):
        typed = rule.entry.mapping() if rule.entry else {}
        if number == 0:
            opening = [when, f"if {rule.when.text}" if rule.when else ""]
        else:
            opening = [f"else if {rule.when.text}" if rule.when else "otherwise"]
        if rule.equals:
            does, numbers = f"it equals {rule.equals.text}", []
        else:
            distribution = model.distributions[rule.parameter or ""]
            does, numbers = _drawn(rule, distribution, typed, instance), _numbers(distribution, rule, typed, instance)
        sentence = ", ".join(filter(None, [*opening, does]))
        yield {"text": f"{sentence[0].upper()}{sentence[1:]}.", "numbers": numbers}


def _parents(rule: Rule, typed: dict[str, Entry], instance: str) -> list[str]:
    """As they were typed, so that `other.state` reads the same in every instance."""
    if "parents" in typed:
        return [item.text() for item in typed["parents"].items()]
    return [str(var).removeprefix(f"{instance}.") for var in (*rule.parents, *rule.covariates)]


def _drawn(rule: Rule, distribution: Distribution, typed: dict[str, Entry], instance: str) -> str:
    """The clause that says where a value comes from: it is drawn from a table, given rain (fixed)."""
    declared = distribution.declaration
    how = NOT_DRAWN.get(declared.kind, f"drawn from {distribution.in_words()}")
    parents, notes = _parents(rule, typed, instance), []
    if "backoff" in declared.settings:
        fewer = _and([item.text() for item in declared.settings["backoff"].items()])
        notes.append(f"rare rows back off to a table given {fewer or 'nothing'}")
    if "tie" in typed:
        notes.append(f"shared as '{declared.name}'")
    if declared.fixed:
        notes.append("fixed")
    for what, names in (("fixed", declared.held), ("the same in every row", declared.shared)):
        if names:
            notes.append(f"{_and(sorted(names))} {what}")
    notes += [
        f"{key} = {_one_line(_value(formula.entry.plain(), whole=True))}" for key, formula in declared.formulas.items()
    ]
    if not distribution.ready:
        notes.append("no numbers until it is trained")
    if parents:
        how += f", given {_and(parents)}"
    if notes:
        how += f" ({'; '.join(notes)})"
    return f"it is {how}"


def _numbers(distribution: Distribution, rule: Rule, typed: dict[str, Entry], instance: str) -> list[str]:
    """A line for each row of a small distribution."""
    declared = distribution.declaration
    if not distribution.ready or declared.rows > SHOWN_ROWS or len(declared.states or ()) > SHOWN_NUMBERS:
        return []
    rows, shared = np.arange(declared.rows), []
    if declared.states and isinstance(distribution, Categorical):
        table = np.exp(distribution.log_entries(rows[:, None], np.arange(distribution.size)))
        cells = [
            [f"p({label}) = {p:.4g}" for label, p in zip(declared.states.labels, row, strict=True)] for row in table
        ]
    else:
        arrays = distribution.shaped()
        own = {name: a.reshape(len(rows), -1) for name, a in arrays.items() if distribution.by_row(name)}
        if sum(array.size for array in arrays.values()) > SHOWN_NUMBERS * len(rows):
            return []
        cells = [[f"{name} {_vector(array[row])}" for name, array in own.items()] for row in rows] if own else []
        shared = [f"{name} {_vector(array)}" for name, array in arrays.items() if name not in own]
    # The rows' own names would differ between the instances of a plate, and between tied nodes.
    names = _parents(rule, typed, instance)
    names = names if len(names) == len(rule.parents) and not rule.covariates else list(map(str, rule.parents))
    heads = [
        ", ".join(
            f"{name} = {states.labels[i]}" for name, states, i in zip(names, declared.parent_states, index, strict=True)
        )
        for index in np.ndindex(declared.shape)
    ]
    texts = [", ".join(row) for row in cells]
    return [f"{head}:  {text}" if head else text for head, text in zip(heads, texts, strict=False)] + shared


def row_names(declared: Declaration, row: int) -> str:
    """The parents' states that pick a row of a distribution, as in `prev(rain) = dry`."""
    places = np.unravel_index(row, declared.shape)
    parts = zip(declared.parents, declared.parent_states, places, strict=True)
    return ", ".join(f"{var} = {states.labels[place]}" for var, states, place in parts)


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _vector(array: np.ndarray) -> str:
    return f"{array.item():.4g}" if array.size == 1 else f"[{', '.join(map(_vector, array))}]"


def _value(value: Any, whole: bool = False) -> str:
    """A constant as text. Unless it must be `whole`, a long list is cut short and followed by its length."""
    if not isinstance(value, list | np.ndarray):
        return str(value)
    text = f"[{', '.join(map(_value, value))}]"
    if whole or len(text) <= SHOWN_VALUE + 10:
        return text
    return f"{text[:SHOWN_VALUE].rpartition(',')[0]}, ...] ({len(value):,})"


def _one_line(text: str) -> str:
    return " ".join(text.split())
