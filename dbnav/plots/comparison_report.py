"""A comparison as one HTML page that loads nothing else, with its tables and figures as files for a paper."""

import base64
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from dbnav.errors import DbnavError, suggestion
from dbnav.plots import accuracy_table
from dbnav.plots.comparison_figures import confusion_figure, det_figure, lead_figure, plot_accuracy
from dbnav.plots.figures import SUFFIXES, printable, save_figure, svg_text
from dbnav.support.runs import written_with_tables

TEXTS = ("report.html", "results.md", "results.tex")
FIGURES = ("accuracy", "det", "confusions", "leads")


def report_files(figures: str) -> list[str]:
    """The names of what a report may add to the tables, with figures in this format."""
    if f".{figures}" not in SUFFIXES:
        raise DbnavError(f"unknown format '{figures}' for figures. {suggestion(figures, ['svg', 'pdf', 'png'])}")
    return [*TEXTS, *(f"{name}.{figures}" for name in FIGURES)]


def write_report(
    folder: str | os.PathLike[str],
    tables: Mapping[str, pd.DataFrame],
    settings: Mapping[str, Any],
    notes: Sequence[str] = (),
    figures: str = "svg",
) -> None:
    """Write the `tables` of a `Comparison`, its page, and each figure as an svg, pdf or png file.

    Together they take the place of whatever another comparison wrote there.
    """
    report_files(figures)
    results, verification = tables["results"], tables["verification"]
    simulated = "simulated" in set(results["data"])
    drawn = {
        "accuracy": plot_accuracy(results),
        "det": det_figure(tables["det"], simulated),
        "confusions": confusion_figure(tables["confusions"], simulated),
    }
    if len(tables["leads"]):
        drawn["leads"] = lead_figure(tables["leads"], simulated)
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
        verification_caption=accuracy_table.VERIFICATION,
        verification_grid=accuracy_table.verification_grid(verification),
        verification=verification.iloc[0].to_dict(),
        figures={name: _embedded(figure) for name, figure in drawn.items()},
        settings=settings,
        notes=notes,
    )
    texts = page, accuracy_table.as_markdown(results, verification), accuracy_table.as_latex(results, verification)
    names = [*TEXTS, *(f"{name}.{figures}" for name in drawn)]
    with written_with_tables(folder, tables, "comparison", names) as scratches:
        for name, text in zip(TEXTS, texts, strict=True):
            scratches[name].write_text(printable(text), encoding="utf-8")
        for name, figure in drawn.items():
            save_figure(figure, scratches[f"{name}.{figures}"])


def _embedded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg_text(figure).encode()).decode()
