"""Discriminative training beside maximum likelihood, on held-out recordings. DBNAV_DATA names the corpora.

    python benchmarks/training/discriminative.py [classes] [simulated] [weights]

Its settings were not tuned on these data. FSDD's clips are in simulated white noise at 10 dB.
"""

import os
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dbnav import discriminate_classes, load, score_models
from dbnav.corpora import prepare, read_manifest
from dbnav.features import Recording, extract
from dbnav.interop import SequenceClassifier
from dbnav.speakers import Protocol, compare

DATA = Path(os.environ["DBNAV_DATA"])
MOVES = 0.8 * np.eye(5) + 0.2 * np.eye(5, k=1) + 0.2 * np.diag([0, 0, 0, 0, 1])
CHAIN = {"states": 5, "parents": ["prev(state)"], "initial": {"equals": 0}, "table": MOVES}
WORD = {"nodes": {"state": CHAIN, "x": {"observed": True, "parents": ["state"], "gaussian": "learn"}}}
VOICE = {"nodes": {"x": {"observed": True, "gaussian": {"mixtures": 4}}}}


def accuracies(model, features, labels, is_tested):
    """Percent right by maximum likelihood, and after discriminative training."""
    seen, tested = ([{"x": features[n]} for n in np.flatnonzero(part)] for part in (~is_tested, is_tested))
    plain = SequenceClassifier(model, max_iter=20, discriminative=False).fit(seen, labels[~is_tested])
    trained = discriminate_classes(plain.models_, seen, np.searchsorted(plain.classes_, labels[~is_tested]), workers=1)
    answers = [plain.classes_[score_models(each, tested).argmax(axis=1)] for each in (plain.models_, trained)]
    return [100 * np.mean(each == labels[is_tested]) for each in answers]


def classes():
    files = sorted((DATA / "fsdd" / "recordings").glob("*.wav"))
    digits, speakers, takes = np.array([file.stem.split("_") for file in files]).T
    features = [extract(Recording(file).with_noise(10, seed=0), "mfcc | deltas").values for file in files]
    pairs = np.unique(speakers).reshape(3, 2)
    tasks = {
        "digits, new takes": (WORD, digits, [takes.astype(int) >= 10]),
        "digits, new speakers": (WORD, digits, [np.isin(speakers, pair) for pair in pairs]),
        "speakers, new takes": (VOICE, speakers, [takes.astype(int) >= 10]),
        "speakers, new digits": (VOICE, speakers, [digits.astype(int) % 2 == half for half in (0, 1)]),
    }
    for title, (model, labels, splits) in tasks.items():
        plain, trained = np.mean([accuracies(model, features, labels, split) for split in splits], axis=0)
        print(f"| FSDD {title} | {plain:.1f} | {trained:.1f} |", flush=True)


def simulated():
    """Here the model is right, so maximum likelihood is the better estimator, and discrimination can only lose."""
    chain = {"states": 2, "parents": ["prev(s)"], "table": "learn"}
    model = {"nodes": {"s": chain, "x": {"observed": True, "parents": ["s"], "gaussian": "learn"}}}
    for count in (5, 40):
        found = []
        for rng in np.random.default_rng(0).spawn(5):
            centres, features = rng.normal(size=(2, 4)), []
            for _ in range(3):
                numbers = {"s": {"table": [[0.9, 0.1], [0.1, 0.9]]}, "s/initial": {"table": [0.5, 0.5]}}
                numbers["x"] = {"means": centres + rng.normal(0, 0.2, (2, 4)), "variances": np.ones((2, 4))}
                drawn = load(model).with_parameters(numbers).sample(30, count=200, seed=int(rng.integers(2**31)))
                features += [each["x"] for each in drawn]
            found.append(accuracies(model, features, np.arange(600) // 200, np.arange(600) % 200 >= count))
        print(f"| simulated, {count} sequences a class | {' | '.join(f'{each:.1f}' for each in np.mean(found, 0))} |")


def weights():
    with TemporaryDirectory() as folder:
        prepare("avletters", DATA / "avletters", manifest := Path(folder, "avletters.csv"))
        found = [
            compare(read_manifest(manifest), ["chmm"], Protocol(folds=3, learn_weights=each)) for each in (False, True)
        ]
    for row, (_, snr_db) in enumerate(found[0].results["snr"].items()):
        plain, learnt = (each.results["accuracy"].iloc[row] for each in found)
        print(f"| AVLetters, stream weights, {snr_db:g} dB | {plain:.1f} | {learnt:.1f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (classes, simulated, weights):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
