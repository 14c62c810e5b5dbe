"""A sketch as DOT text, for editing or for Graphviz's own layouts."""

from collections.abc import Mapping

from dbnav.plots.drawing import style
from dbnav.plots.drawing.bands import Key
from dbnav.plots.drawing.sketch import Sketch


def write_dot(sketch: Sketch, labels: Mapping[str, str], frames: int) -> str:
    """A cluster per frame, and inside it one per band. Nodes without a label in `labels` show their names."""
    tints, pens = style.tints(sketch), style.arrow_pens(sketch)
    lines = ["digraph {", f"  graph {_attributes(label=sketch.title, labelloc='t', rankdir='LR', newrank='true')};"]
    for frame, frame_name in enumerate(style.frame_names(frames)):
        lines += [f"  subgraph cluster_{frame} {{", f"    graph {_attributes(label=frame_name, color=style.SHADE)};"]
        for position, (band, caption) in enumerate(sketch.bands.items()):
            border = style.INK if band.role == "plate" else "transparent"
            look = _attributes(label=caption, color=border, bgcolor=tints.get(band, "transparent"))
            lines += [f"    subgraph cluster_{frame}_{position} {{", f"      graph {look};"]
            for key, symbol in ((key, symbol) for key, symbol in sketch.symbols.items() if key.band == band):
                pen = style.outline(symbol, band)
                look = _attributes(
                    label=labels.get(key.name, key.name),
                    shape="box" if symbol.discrete else "ellipse",
                    peripheries=2 if symbol.deterministic else 1,
                    style="filled,dashed" if pen.dashed else "filled",
                    fillcolor=style.fill(symbol),
                    color=pen.colour,
                    penwidth=pen.width,
                )
                lines.append(f"      {_name(key, frame)} {look};")
            lines.append("    }")
        lines.append("  }")
    for arrow, frame in sketch.unrolled(frames):
        pen = pens[arrow]
        look = _attributes(color=pen.colour, penwidth=pen.width, style="dashed" if pen.dashed else "solid")
        lines.append(f"  {_name(arrow.parent, frame - arrow.lag)} -> {_name(arrow.child, frame)} {look};")
    return "\n".join([*lines, "}", ""])


def _name(key: Key, frame: int) -> str:
    parts = key.band.role if key.band.is_neighbour else "", key.band.name, key.name
    return _quoted(f"{'.'.join(filter(None, parts))}@{frame}")


def _attributes(**values: object) -> str:
    return "[" + ", ".join(f"{name}={_quoted(value)}" for name, value in values.items()) + "]"


def _quoted(value: object) -> str:
    # Graphviz reads backslash escapes and HTML entities even in a quoted label.
    return '"' + str(value).translate(str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})) + '"'
