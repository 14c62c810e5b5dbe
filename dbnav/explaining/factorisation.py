"""The joint distribution as a product of one factor for each node and frame, as facts, as text and as LaTeX."""

from collections.abc import Iterator, Sequence
from typing import Any

from dbnav.explaining.formatting import Facts, wrapped
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, unique

MOST_FACTORS, MOST_PARENTS, MOST_INSTANCES = 40, 10, 4
LINE_LENGTH = 70
"""Roughly how many characters of a typeset product go on one line."""

_LATEX = str.maketrans(
    {character: "\\" + character for character in "#%&_{} "}
    | {"\\": r"{\backslash}", "<": r"{\lt}", ">": r"{\gt}", "^": r"{\wedge}", "~": r"{\sim}", "`": "'"}
    | {"$": "\N{FULLWIDTH DOLLAR SIGN}", "\n": r"\ "}  # Markdown would take even an escaped $ for the formula's end.
)


def factor_facts(graph: Graph) -> list[dict[str, Any]]:
    """Groups of factors. Those of a plate's nodes are listed once, with the `instances` that have them."""
    instances: dict[tuple[str, str], list[str]] = {}
    factors = {}
    for name, (_, scope) in graph.written.items():
        if graph.nodes[name].given:
            continue
        factor = _factor(graph, graph.nodes[name])
        key = scope.plate.name if scope.plate else "", repr(factor)
        factors[key] = factor
        if scope.plate:
            instances.setdefault(key, []).append(scope.instance)
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for key, factor in factors.items():
        plate, own = key[0], instances.get(key, [])
        groups.setdefault((plate, *own), {"plate": plate, "instances": own, "factors": []})["factors"].append(factor)
    return list(groups.values())


def _factor(graph: Graph, node: Node) -> dict[str, Any]:
    parents = unique(*((*rule.reads, *rule.covariates) for rule in node.rules))
    seen = unique(Var(_seen_from(graph, node.name, var.name), var.lag) for var in parents)
    return {
        "node": _seen_from(graph, node.name, node.name),
        "parents": [{"node": var.name, "lag": var.lag} for var in seen],
        "deterministic": all(rule.equals for rule in node.rules),
        "weight": " ".join(node.weight.text.split()) if node.weight else None,
    }


def _seen_from(graph: Graph, child: str, parent: str) -> str:
    """A parent's name in a form that is the same for each instance of the child's plate."""
    own, theirs = graph.written[child][1], graph.written[parent][1]
    if not own.plate or own.plate is not theirs.plate:
        return parent
    short, instances = parent.removeprefix(f"{theirs.instance}."), own.plate.instances
    if own.instance == theirs.instance:
        return short
    if len(instances) == 2:
        return f"other.{short}"
    side = {-1: "left", 1: "right"}.get(instances.index(theirs.instance) - instances.index(own.instance))
    return f"{side}.{short}" if side else parent


def as_lines(groups: Sequence[Facts]) -> Iterator[str]:
    """The product as plain text, with a factor on each line."""
    yield "p(all nodes in all frames) = the product, over the frames t, of"
    for group, factors in _shown(groups):
        if group["plate"]:
            yield f"  for each {group['plate']} of {_instances(group)}:"
        for factor in factors:
            node = f"{factor['node']}[t]"
            parents = _few([f"{each['node']}[{_time(each['lag'])}]" for each in factor["parents"]], "...")
            term = f"p({node} | {parents})" if parents else f"p({node})"
            if factor["deterministic"]:
                term = f"1{{{node} = f({parents})}}"
            power = f" ^ ({factor['weight']})" if factor["weight"] else ""
            yield wrapped(term + power, 4 if group["plate"] else 2)
    if left_out := _left_out(groups):
        yield f"  ... and {left_out:,} more factors; --json has them all"


def as_latex(groups: Sequence[Facts]) -> str:
    """The product as an `aligned` environment, with only what both MathJax and KaTeX have."""
    rows = []
    for group, factors in _shown(groups):
        lines, length = [""], 0
        for factor in factors:
            size = len(factor["node"]) + sum(len(each["node"]) + 3 for each in factor["parents"]) + 6
            if length and length + size > LINE_LENGTH:
                lines.append("")
                length = 0
            lines[-1] += _latex_factor(factor) + r"\;"
            length += size
        if group["plate"]:
            lines[0] = rf"\prod_{{{_roman(_instances(group))}}} \Big( {lines[0]}"
            lines[1:] = [rf"\qquad {line}" for line in lines[1:]]
            lines[-1] += r"\Big)"
        rows += lines
    if _left_out(groups):
        rows.append(r"\cdots")
    product = " \\\\\n& \\times ".join(rows or ["1"])
    return f"\\begin{{aligned}}\np(\\mathrm{{all}}) = \\prod_t \\; & {product}\n\\end{{aligned}}"


def _latex_factor(factor: Facts) -> str:
    node = f"{_roman(factor['node'])}_t"
    parents = _few([f"{_roman(each['node'])}_{{{_time(each['lag'])}}}" for each in factor["parents"]], r"\ldots")
    term = rf"p({node} \mid {parents})" if parents else f"p({node})"
    if factor["deterministic"]:
        term = rf"\mathbf{{1}}\{{{node} = f({parents})\}}"
    return f"{term}^{{{_roman(factor['weight'])}}}" if factor["weight"] else term


def _shown(groups: Sequence[Facts]) -> Iterator[tuple[Facts, list[Facts]]]:
    """Each group with its factors, as far as there is room."""
    room = MOST_FACTORS
    for group in groups:
        if room > 0:
            yield group, group["factors"][:room]
        room -= len(group["factors"])


def _left_out(groups: Sequence[Facts]) -> int:
    return max(0, sum(len(group["factors"]) for group in groups) - MOST_FACTORS)


def _instances(group: Facts) -> str:
    names = group["instances"]
    return ", ".join(names if len(names) <= MOST_INSTANCES else [*names[:2], "...", names[-1]])


def _few(parents: list[str], dots: str) -> str:
    return ", ".join(parents if len(parents) <= MOST_PARENTS else [*parents[:MOST_PARENTS], dots])


def _time(lag: int) -> str:
    return f"t-{lag}" if lag else "t"


def _roman(name: str) -> str:
    return rf"\mathrm{{{name.translate(_LATEX)}}}"
