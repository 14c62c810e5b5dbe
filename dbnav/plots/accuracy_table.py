"""A comparison's tables of accuracies and error rates, with their captions, as text, Markdown and LaTeX."""

import math
import re

import pandas as pd

from dbnav.plots import latex
from dbnav.speakers.verification import TARGET_PRIOR

VERIFICATION = f"Verification, equal error rate in % / minDCF at a target prior of {TARGET_PRIOR}"
_NOISE = {
    "(waveform)": "The noise ({}) was added to the waveforms.",
    "(mel)": "The noise ({}) was simulated in the mel domain, not added to waveforms.",
}
_PROTOCOLS = {
    "robust": "Robust protocol: trained on noisy copies too, with streams weighted by their reliability.",
    "paper": "Paper protocol: trained at one SNR, with fixed stream weights.",
}


def snr_label(snr_db: float) -> str:
    return "clean" if math.isinf(snr_db) else f"{snr_db:g} dB"


def grid(results: pd.DataFrame) -> list[list[str]]:
    """The header and a row for each model. Each cell is an accuracy and its interval."""
    rows = [["model", *map(snr_label, results["snr"].unique())]]
    for model, own in results.groupby("model", sort=False):
        rows.append([str(model), *(f"{r.accuracy:.1f} ({r.low:.1f}-{r.high:.1f})" for r in own.itertuples())])
    return rows


def verification_grid(verification: pd.DataFrame) -> list[list[str]]:
    """The header and a row for each model. Each cell is an equal error rate and a minDCF."""
    rows = [["model", *map(snr_label, verification["snr"].unique())]]
    for model, own in verification.groupby("model", sort=False):
        rows.append([str(model), *(f"{r.eer:.1f} / {r.min_dcf:.3f}" for r in own.itertuples())])
    return rows


def caption(results: pd.DataFrame) -> str:
    """The title of the table of accuracies."""
    first = results.iloc[0]
    title = (
        f"Identification of {first['enrolled']} speakers, % correct with 95% interval, {first['trials']} trials a cell"
    )
    return f"{title} (SIMULATED data)" if first["data"] == "simulated" else title


def remarks(results: pd.DataFrame) -> list[str]:
    """What a reader must know to read the table."""
    lines = [_PROTOCOLS[results["protocol"].iloc[0]], "The intervals allow for one speaker's recordings being alike."]
    models = results.drop_duplicates("model")
    users: dict[tuple[str, str], list[str]] = {}
    for model, prompt in zip(models["model"], models["prompt"], strict=True):
        users.setdefault(("Prompt", prompt), []).append(model)
    for model, features in zip(models["model"], models["features"], strict=True):
        for stream in features.split("; "):
            users.setdefault(("Features", stream), []).append(model)
    for (what, which), names in users.items():
        whose = "every model" if len(names) == len(models) > 1 else ", ".join(names)
        lines.append(f"{what} of {whose}: {which}")
    lines.append(
        "Each model has only these features, and none of the cues that enrolment adds, such as the face's shape."
    )
    kinds = [noise.rpartition(" ") for noise in results["noise"].unique()]
    lines += [_NOISE[domain].format(kind) for kind, _, domain in kinds if kind]
    if len(approximate := results.loc[results["inference"] != "exact", "model"].unique()):
        lines.append(f"Inference was approximate for: {', '.join(approximate)}.")
    return lines


def as_text(results: pd.DataFrame, verification: pd.DataFrame) -> str:
    """Both tables and the remarks, for a terminal."""

    def aligned(rows: list[list[str]]) -> list[str]:
        width = max(len(row[0]) for row in rows)
        return [row[0].ljust(width) + "".join(cell.rjust(20) for cell in row[1:]) for row in rows]

    tables = [caption(results), "", *aligned(grid(results)), "", VERIFICATION, ""]
    return "\n".join([*tables, *aligned(verification_grid(verification)), "", *remarks(results)])


def as_markdown(results: pd.DataFrame, verification: pd.DataFrame) -> str:
    """Both tables and the remarks, with users' names as plain text."""

    def escape(text: str) -> str:
        return re.sub(r"[\\|*_`<\[&$~]", r"\\\g<0>", " ".join(text.split()))

    def table(title: str, cells: list[list[str]]) -> list[str]:
        header, *rows = [f"| {' | '.join(map(escape, row))} |" for row in cells]
        return [title, "", header, "|---" + "|--:" * (len(cells[0]) - 1) + "|", *rows, ""]

    tables = table(caption(results), grid(results)) + table(VERIFICATION, verification_grid(verification))
    return "\n".join([*tables, *(f"- {escape(line)}" for line in remarks(results)), ""])


def as_latex(results: pd.DataFrame, verification: pd.DataFrame) -> str:
    """Two `table`s that need no package. The models' prompts and features stand above them as comments."""

    def table(title: str, cells: list[list[str]]) -> list[str]:
        header, *rows = [" & ".join(map(latex.escaped, row)) + r" \\" for row in cells]
        columns, rule = "l" + "r" * (len(cells[0]) - 1), r"\hline"
        opening = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex.escaped(title)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
        ]
        return [*opening, rule, header, rule, *rows, rule, r"\end{tabular}", r"\end{table}", ""]

    details = [line for line in remarks(results) if line.startswith(("Prompt", "Features"))]
    about = " ".join([caption(results) + ".", *(line for line in remarks(results) if line not in details)])
    label = " (SIMULATED data)." if results["data"].iloc[0] == "simulated" else "."
    tables = table(about, grid(results)) + table(VERIFICATION + label, verification_grid(verification))
    return "\n".join([*(f"% {latex.escaped(line)}" for line in details), *tables])
