"""A comparison's table of accuracies, and its caption, as text, Markdown and LaTeX."""

import math
import re

import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"} | {c: f"\\{c}" for c in "&%$#_{}"}
_LATEX |= {c: f"{{{c}}}" for c in "[*"}  # at the start of a row they would be taken as part of the line break
_NOISE = {
    "(waveform)": "The noise ({}) was added to the waveforms.",
    "(mel)": "The noise ({}) was simulated in the mel domain, not added to waveforms.",
}
_PROTOCOLS = {
    "robust": "Robust protocol: trained on noisy copies too, with streams weighted by their reliability.",
    "paper": "The paper's protocol: trained at one SNR, with fixed stream weights.",
}


def snr_label(snr_db: float) -> str:
    return "clean" if math.isinf(snr_db) else f"{snr_db:g} dB"


def grid(results: pd.DataFrame) -> list[list[str]]:
    """The header and a row for each model. Each cell is an accuracy and its interval."""
    rows = [["model", *map(snr_label, results["snr"].unique())]]
    for model, own in results.groupby("model", sort=False):
        rows.append([str(model), *(f"{r.accuracy:.1f} ({r.low:.1f}-{r.high:.1f})" for r in own.itertuples())])
    return rows


def caption(results: pd.DataFrame) -> str:
    first = results.iloc[0]
    title = f"Speaker identification, % correct with 95% interval, {first['trials']} trials a cell"
    return title + (" (SIMULATED data)" if first["data"] == "simulated" else "")


def remarks(results: pd.DataFrame) -> list[str]:
    """What a reader must know to read the table."""
    lines = [_PROTOCOLS[results["protocol"].iloc[0]]]
    lines += dict.fromkeys(f"Features: {each}" for text in results["features"] for each in text.split("; "))
    kinds = [noise.partition(" ") for noise in results["noise"].unique()]
    lines += [_NOISE[domain].format(kind) for kind, _, domain in kinds if domain]
    if len(approximate := results.loc[results["inference"] != "exact", "model"].unique()):
        lines.append(f"Inference was approximate for: {', '.join(approximate)}.")
    return lines


def as_text(results: pd.DataFrame) -> str:
    rows = grid(results)
    width = max(len(row[0]) for row in rows)
    lines = [row[0].ljust(width) + "".join(cell.rjust(20) for cell in row[1:]) for row in rows]
    return "\n".join([caption(results), "", *lines, "", *remarks(results)])


def as_markdown(results: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\|*_`<\[&$~]", r"\\\g<0>", " ".join(text.split()))

    header, *rows = [f"| {' | '.join(map(escape, row))} |" for row in grid(results)]
    rule = "|---" + "|--:" * results["snr"].nunique() + "|"
    notes = [f"- {escape(line)}" for line in remarks(results)]
    return "\n".join([caption(results), "", header, rule, *rows, "", *notes, ""])


def as_latex(results: pd.DataFrame) -> str:
    """A `table` that needs no package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    header, *rows = [" & ".join(map(escape, row)) + r" \\" for row in grid(results)]
    about = " ".join([caption(results) + ".", *(line for line in remarks(results) if not line.startswith("Features"))])
    columns = "l" + "r" * results["snr"].nunique()
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{escape(about)}}}", rf"\begin{{tabular}}{{{columns}}}"]
    rule = r"\hline"
    return "\n".join([*opening, rule, header, rule, *rows, rule, r"\end{tabular}", r"\end{table}", ""])
