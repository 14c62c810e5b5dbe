"""Trains a small network through a word model, on the Free Spoken Digit Dataset.

    python examples/torch/digits.py FSDD_FOLDER/recordings [EPOCHS]

No frame is labelled. The network scores each state of each digit in every frame, dbnav sums over all the alignments of
each digit, and the loss is the cross-entropy of the right digit. Takes 0-9 are for training, and the rest are tests.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import dbnav
from dbnav.features import extract
from dbnav.interop.torch import log_likelihood

DIGITS, BATCH = 10, 32
MODEL = dbnav.load(Path(__file__).with_name("word.yaml"))


def read(file):
    """A clip's features, its digit, and whether it is for testing."""
    digit, _, take = file.stem.split("_")
    features = extract(file, "mfcc | center | deltas").values
    return torch.tensor(features / 5, dtype=torch.float32), int(digit), int(take) >= 10


def digit_scores(network, clips):
    """(clips, digits): the log-likelihood of each clip as each digit."""
    outputs = network(torch.cat([features for features, _, _ in clips])).log_softmax(dim=1)
    sequences = [{"scores": each} for each in outputs.split([len(features) for features, _, _ in clips])]
    inputs = [{"digit": digit} for digit in range(DIGITS) for _ in clips]
    return log_likelihood(MODEL, sequences * DIGITS, inputs).reshape(DIGITS, -1).T


def main(folder, epochs=8):
    torch.manual_seed(0)
    clips = [read(file) for file in sorted(Path(folder).glob("*.wav"))]
    training, test = ([clip for clip in clips if clip[2] == is_test] for is_test in (False, True))
    layers = torch.nn.Linear(clips[0][0].shape[1], 64), torch.nn.ReLU(), torch.nn.Linear(64, len(MODEL.states("state")))
    network, rng = torch.nn.Sequential(*layers), np.random.default_rng(0)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.005)
    for epoch in range(1, int(epochs) + 1):
        for chosen in np.array_split(rng.permutation(len(training)), -(-len(training) // BATCH)):
            batch = [training[number] for number in chosen]
            digits = torch.tensor([digit for _, digit, _ in batch])
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(digit_scores(network, batch) / 5, digits).backward()
            optimiser.step()
        with torch.no_grad():
            right = digit_scores(network, test).argmax(dim=1).numpy() == [digit for _, digit, _ in test]
        print(f"epoch {epoch}: {right.mean():.1%} of {len(test)} test clips right")


if __name__ == "__main__":
    main(*sys.argv[1:])
