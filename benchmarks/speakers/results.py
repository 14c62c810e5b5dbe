"""The tables of docs/results.md, as Markdown.

    python benchmarks/speakers/results.py DATA OUTPUT [ladder] [fsdd] [unseen] [ff]

DATA holds the folders `avletters` and `fsdd`. OUTPUT gets the manifests and each comparison's report. Everything has
three folds and seed 0.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.media.arrays import read_array
from dbnav.plots.accuracy_table import grid
from dbnav.plots.comparison_report import write_report
from dbnav.recordings.feeding import choose_front_end
from dbnav.recordings.prompting import load_for
from dbnav.speakers.comparison import compare
from dbnav.speakers.conditions import in_noise
from dbnav.speakers.folds import assign_folds
from dbnav.speakers.protocol import Protocol
from dbnav.speakers.recogniser import PROTOCOLS, Recogniser, Training

THREE = ["chmm", "avcm", "durational-avcm"]
LADDER = ["audio-only", "video-only", "feature-fusion", "decision-fusion", "multistream-hmm", "factorial-hmm", *THREE]
FOLDS, SNRS_DB, VIDEO = 3, (30, 20, 10, 0), "video.observation"


def show(title, rows):
    header, *body = [f"| {' | '.join(map(str, row))} |" for row in rows]
    print(f"\n{title}\n", header, "|---" + "|--:" * (len(rows[0]) - 1) + "|", *body, sep="\n", flush=True)


def compared(manifest, models, folder, protocol, **more):
    found = compare(manifest, models, Protocol(Training(protocol), folds=FOLDS, **more), checkpoints=folder / ".folds")
    write_report(folder, found.tables, found.settings, found.notes)
    return found


def splits(utterances):
    folds = assign_folds(utterances, FOLDS)
    for fold in range(FOLDS):
        yield [[utterances[n] for n in np.flatnonzero(chosen)] for chosen in (folds != fold, folds == fold)]


def trained(source, seen, protocol, **settings):
    training = Training(protocol)
    model = training.suited(load_for(source, seen, {}))
    front_end = training.fitted(choose_front_end(model, seen, {}), seen)
    return Recogniser.train(model, front_end, seen, training, **settings)


def are_right(recogniser, fed, scores):
    return np.array(list(recogniser.speakers))[scores.argmax(axis=1)] == [each.speaker for each in fed.utterances]


def ladder(corpora, output):
    for protocol in PROTOCOLS:
        found = compared(corpora["avletters"], LADDER, output / f"avletters-{protocol}", protocol)
        show(f"AVLetters, {protocol}", grid(found.results))
        print(found.models.to_string(index=False))
        print(found.tests[found.tests["significant"]].to_string(index=False))
        among = found.tests[found.tests["first"].isin(THREE) & found.tests["second"].isin(THREE)]
        print("Among the three:", among.to_string(index=False), sep="\n")
        first = found.trials.query("fold == 1 and model == 'durational-avcm'")
        print("First fold alone:", (100 * first.groupby("snr")["correct"].mean()).round(1).to_dict())


def fsdd(corpora, output):
    for protocol, noise in [("paper", "white"), *(("robust", kind) for kind in ("white", "pink", "babble"))]:
        found = compared(corpora["fsdd"], ["audio-only"], output / f"fsdd-{protocol}-{noise}", protocol, noise=noise)
        show(f"FSDD, {protocol}, {noise}", grid(found.results))


def unseen(corpora, output):
    """Pink noise, babble, and faults of the video, made in the mouth crops before any feature is taken."""

    def damaged(utterance, fault):
        frames = read_array(utterance.recording.video)[0]
        half = len(frames) // 2
        kept = {"frozen": 1, "frozen from half way": half + 1, "cut off half way": max(half, len(frames) - 15)}[fault]
        frames = frames[:kept] if "cut" in fault else frames[np.minimum(np.arange(len(frames)), kept - 1)]
        np.save(file := output / f"{fault} {utterance.recording.video.stem}.npy", frames)
        return replace(utterance, recording=replace(utterance.recording, video=file))

    (output := output / "damaged").mkdir(exist_ok=True)
    right = []
    for seen, tested in splits(corpora["avletters"].utterances):
        fused, audio, video = (trained(name, seen, "robust") for name in ("durational-avcm", *LADDER[:2]))
        systems = {"audio-only": audio, "video-only": video, "fused": fused}
        systems["fused, no weights"] = replace(fused, reliability=None, scales={})
        blind = {node: step for node, step in fused.front_end.steps.items() if node != VIDEO}
        cases = [(kind, name, each, tested, kind) for kind in ("pink", "babble") for name, each in systems.items()]
        cases += [
            ("no video", "fused", replace(fused, front_end=replace(fused.front_end, steps=blind)), tested, "white")
        ]
        for fault in ("cut off half way", "frozen", "frozen from half way"):
            faulty = [damaged(each, fault) for each in tested]
            cases += [
                (fault, name, systems[name], faulty, "white")
                for name in systems
                if name == "fused" or (fault == "frozen" and "fused" in name)
            ]
        for condition, name, system, utterances, kind in cases:
            for snr_db in SNRS_DB:
                fed = system.feed(in_noise(utterances, snr_db, 0, kind), 1)
                right += [
                    (condition, name, snr_db, each) for each in are_right(system, fed, system.score(fed).speakers)
                ]
    table = pd.DataFrame(right, columns=["condition", "system", "snr", "right"])
    means = table.groupby(["condition", "system", "snr"], sort=False)["right"].mean().unstack(sort=False)
    rows = [[*key, *(f"{100 * row[snr_db]:.1f}" for snr_db in SNRS_DB)] for key, row in means.iterrows()]
    show("AVLetters, robust; fused is durational-avcm", [["condition", "model", *SNRS_DB], *rows])


def ff(corpora, output):
    """`ff` scores the exactly trained models, and then models that it has trained itself."""
    rows = [["model", "SNR", "same decision", "median gap", "largest gap", "error of a marginal"]]
    rows[0] += ["right, exact", "right, trained by ff", "same decision, trained by ff"]
    for name in THREE:
        found = {snr_db: [] for snr_db in SNRS_DB}
        for seen, tested in splits(corpora["avletters"].utterances):
            exact, factored = (trained(name, seen, "paper", inference=way) for way in ("exact", "ff"))
            for snr_db, own in found.items():
                fed = exact.feed(in_noise(tested, snr_db, 0), 1)
                truth = exact.score(fed).speakers
                scored, retrained = (each.score(fed, inference="ff").speakers for each in (exact, factored))
                same = [truth.argmax(axis=1) == each.argmax(axis=1) for each in (scored, retrained)]
                right = [are_right(exact, fed, each) for each in (truth, retrained)]
                own.append((np.abs(scored - truth), marginal_errors(exact.shared, fed), same[0], *right, same[1]))
        for snr_db, own in found.items():
            gaps, errors, *shares = map(np.concatenate, zip(*own, strict=True))
            same, *others = (f"{100 * each.mean():.1f}" for each in shares)
            sizes = f"{np.median(gaps):.3f}", f"{gaps.max():.0f}", f"{errors.mean():.4f}"
            rows.append([f"`{name}`", snr_db, same, *sizes, *others])
    show("AVLetters, the paper's protocol", rows)


def marginal_errors(model, fed):
    """For each recording and each node of the frontier, the mean error of its marginals under the factored frontier."""
    nodes = [var.name for var in model.plan(fed.inputs[0], inference="exact").frontier[0]]
    exact, factored = (model.smooth(fed.frames, fed.inputs, nodes=nodes, inference=way) for way in ("exact", "ff"))
    return [
        np.abs(one[name] - other[name]).mean() for one, other in zip(exact, factored, strict=True) for name in nodes
    ]


def main(data, output, *parts):
    output, corpora = Path(output), {}
    for name in ("avletters", "fsdd"):
        prepare(name, Path(data, name), output / f"{name}.csv")
        corpora[name] = read_manifest(output / f"{name}.csv")
    for part in (ladder, fsdd, unseen, ff):
        if not parts or part.__name__ in parts:
            part(corpora, output)


if __name__ == "__main__":
    main(*sys.argv[1:])
