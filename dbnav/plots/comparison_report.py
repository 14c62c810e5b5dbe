"""A comparison as one HTML page that loads nothing else, and its table as Markdown and LaTeX."""

import base64
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from dbnav.plots import accuracy_table
from dbnav.plots.comparison_figures import confusion_figure, lead_figure, plot_accuracy
from dbnav.plots.figures import printable, svg_text
from dbnav.support.files import atomic_path

REPORT_FILES = ("report.html", "results.md", "results.tex")


def write_report(
    folder: str | os.PathLike[str],
    tables: Mapping[str, pd.DataFrame],
    settings: Mapping[str, Any],
    notes: Sequence[str] = (),
) -> None:
    """Write `REPORT_FILES` from the `tables`, `settings` and `notes` of a `Comparison`."""
    results, leads = tables["results"], tables["leads"]
    simulated = "simulated" in set(results["data"])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dbnav.plots", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["snr"] = accuracy_table.snr_label
    page = environment.get_template("comparison_report.html").render(
        caption=accuracy_table.caption(results),
        grid=accuracy_table.grid(results),
        remarks=accuracy_table.remarks(results),
        simulated=simulated,
        snrs=results["snr"].unique(),
        tests=tables["tests"].to_dict("records"),
        models=tables["models"].to_dict("records"),
        accuracy=_embedded(plot_accuracy(results)),
        confusions=_embedded(confusion_figure(tables["confusions"], simulated)),
        leads=_embedded(lead_figure(leads, simulated)) if len(leads) else None,
        settings=settings,
        notes=notes,
    )
    texts = page, accuracy_table.as_markdown(results), accuracy_table.as_latex(results)
    for name, text in zip(REPORT_FILES, texts, strict=True):
        with atomic_path(Path(folder, name)) as scratch:
            scratch.write_text(printable(text), encoding="utf-8")


def _embedded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg_text(figure).encode()).decode()
