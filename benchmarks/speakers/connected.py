"""The tables of docs/results.md on connected speech, as Markdown.

    python benchmarks/speakers/connected.py interviews INTERVIEWS OUTPUT [paper] [robust]
    python benchmarks/speakers/connected.py an4 AN4 OUTPUT

INTERVIEWS is that corpus's folder, or a manifest of it that names ready landmarks. AN4 is that corpus's folder. OUTPUT
gets each comparison's report.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from results import LADDER, THREE, show

from dbnav.corpora import read_manifest
from dbnav.plots import write_report
from dbnav.plots.accuracy_table import grid, verification_grid
from dbnav.speakers import Protocol, Training, compare

FOLDS, ENROLMENT_FILES, TEST_FILES = 3, 5, 4


def compared(corpus, models, protocol, folder, test=None):
    found = compare(corpus, models, protocol, checkpoints=folder / ".folds", test=test)
    write_report(folder, found.tables, found.settings, found.notes)
    show(f"{folder.name}: accuracy", grid(found.results))
    show(f"{folder.name}: EER / minDCF", verification_grid(found.verification))
    return found


def interviews(corpus, output, *protocols):
    for name in protocols or ("paper", "robust"):
        found = compared(corpus, LADDER, Protocol(Training(name), folds=FOLDS), output / f"interviews-{name}")
        among = found.tests[found.tests["first"].isin(THREE) & found.tests["second"].isin(THREE)]
        print("Among the three:", among.to_string(index=False), sep="\n")
        print("Significant:", found.tests[found.tests["significant"]].to_string(index=False), sep="\n")
        even = found.trials[found.trials["speaker"].str[-1].astype(int) % 2 == 0]
        shares = 100 * even.groupby(["model", "snr"], sort=False)["correct"].mean().unstack(sort=False)
        print("The speakers with even numbers, whom no choice used:", shares.round(1), sep="\n")


def an4(folder, output):
    """Each speaker's first files train, and the next ones test. The model is prompted in each of the three ways."""
    manifest, counts, seen, tested = read_manifest(Path(folder, "manifest.csv")), Counter(), [], []
    for each in manifest.utterances:
        counts[each.speaker] += 1
        if counts[each.speaker] <= ENROLMENT_FILES:
            seen.append(each)
        elif counts[each.speaker] <= ENROLMENT_FILES + TEST_FILES:
            tested.append(each)
    heard = {word for each in seen for word in each.words}
    unheard = [bool(set(each.words) - heard) for each in tested]
    print(f"{sum(unheard)} of {len(tested)} test recordings have a word that training never heard.")
    training, test = (replace(manifest, utterances=tuple(part)) for part in (seen, tested))
    prompts = {"words": {}, "phones": {"lexicon": Path(folder, "an4.dic")}, "units": {"units": 16}}
    for name, prompt in prompts.items():
        found = compared(
            training, ["audio-only"], Protocol(Training("paper"), snrs_db=[30], **prompt), output / f"an4-{name}", test
        )
        clean = found.trials[found.trials["snr"] == 30]
        print(f"Of those with an unheard word, {clean['correct'][unheard].sum()} are right at 30 dB.")


if __name__ == "__main__":
    part, data, output, *more = sys.argv[1:]
    {"interviews": interviews, "an4": an4}[part](data, Path(output), *more)
