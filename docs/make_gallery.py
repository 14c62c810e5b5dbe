"""Write gallery.md and the drawings in images/. Run it after a change to models/: python docs/make_gallery.py"""

from pathlib import Path

import dbnav
from dbnav.language.documents import built_in_models
from dbnav.plots import drawing
from dbnav.plots.drawing.sketch import sketch_of

DOCS = Path(__file__).parent
IMAGES = DOCS / "images"
INTRODUCTION = """# Gallery of models

<!-- Written by docs/make_gallery.py. -->

Every built-in model, as `dbnav draw NAME -o NAME.svg` draws it. Where `--summary` leaves something out, the summary
comes first. [Drawing models](drawing.md) explains the notation.
"""


def write_gallery() -> None:
    names = sorted(built_in_models())
    parts = [INTRODUCTION, " · ".join(f"[{name}](#{name})" for name in names) + "\n"]
    for name in names:
        model = dbnav.load(name)
        drawing.save(model, IMAGES / f"{name}.svg")
        source = f"[models/{name}.yaml](../models/{name}.yaml)"
        parts.append(f"## {name}\n\n{model.graph.description}\n\n{source}\n")
        if sketch_of(model.graph, summary=True).omits_nodes:
            drawing.save(model, IMAGES / f"{name}-summary.svg", summary=True)
            parts.append(f"![A summary of {name}](images/{name}-summary.svg)\n")
        parts.append(f"![{name}](images/{name}.svg)\n")
    (DOCS / "gallery.md").write_text("\n".join(parts), encoding="utf-8")


def write_examples() -> None:
    """The pictures of drawing.md and the README."""
    first, *others = map(dbnav.load, ["multistream-hmm", "chmm", "durational-avcm"])
    drawing.save(first, IMAGES / "drawing-ladder.svg", summary=True, beside=others)
    model = dbnav.load("durational-avcm")
    labels = {"state": "C", "state_trans": "T", "word_advance_duration": "WD", "eos": "EOS"}
    drawing.save(model, IMAGES / "drawing-paper.svg", hide=["leading", "last_word", "max_advance"], labels=labels)
    drawing.save(model, IMAGES / "drawing-diff.svg", diff=dbnav.load("avcm"))
    drawing.save(dbnav.load("coupled-chains", {"N": 100}), IMAGES / "drawing-plate.svg")


if __name__ == "__main__":
    write_gallery()
    write_examples()
