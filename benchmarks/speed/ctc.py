"""W17: the log-likelihood of a CTC topology and its gradient, beside PyTorch's own `ctc_loss` on the CPU."""

import math
from pathlib import Path

import numpy as np

import dbnav
from speed.measuring import installed, isolated, timed
from speed.reporting import ABSENT, DISAGREES, Target, print_table

BATCH = 32
SHAPES = {"300 frames, 40 symbols, targets of 20-40": (300, 40, 40), "1,000 frames, targets of 60-120": (1000, 40, 120)}


def _measure(frames, symbols, longest):
    """The seconds of dbnav and of PyTorch, and whether their values and gradients agree."""
    import torch

    from dbnav.interop.torch import log_likelihood

    torch.set_num_threads(1)
    rng = np.random.default_rng(17)
    logits = torch.tensor(rng.normal(size=(frames, BATCH, symbols)), requires_grad=True)
    lengths = rng.integers(longest // 2, longest + 1, BATCH)
    targets = rng.integers(1, symbols, (BATCH, longest + 1)) * (np.arange(longest + 1) < lengths[:, None])
    model = dbnav.load(Path(__file__).parents[2] / "examples" / "torch" / "ctc.yaml", {"symbols": symbols})

    def ours():
        sequences = [{"scores": each} for each in logits.log_softmax(-1).unbind(1)]
        scores = log_likelihood(model, sequences, [{"target": each} for each in targets], workers=1)
        loss = -(scores + math.log(2) + frames * math.log(4)).sum()
        return loss.item(), *torch.autograd.grad(loss, logits)

    def theirs():
        arguments = torch.tensor(targets), [frames] * BATCH, lengths.tolist()
        loss = torch.nn.functional.ctc_loss(logits.log_softmax(-1), *arguments, reduction="sum")
        return loss.item(), *torch.autograd.grad(loss, logits)

    (our_s, (value, gradient)), (their_s, (expected, their_gradient)) = timed(ours), timed(theirs)
    return our_s, their_s, abs(value - expected) < 1e-8 and float((gradient - their_gradient).abs().max()) < 1e-8


def w17():
    if not installed("torch"):
        return [Target("W17, over `ctc_loss`", ABSENT, 2)]
    rows, targets = [], []
    for title, shape in SHAPES.items():
        our_s, their_s, agree = isolated(_measure, *shape)
        rows.append({"batch of 32": title, "dbnav, ms": 1e3 * our_s, "ctc_loss, ms": 1e3 * their_s})
        targets.append(Target(f"W17, {title}, over `ctc_loss`", their_s / our_s if agree else DISAGREES, 2))
    print_table("W17: CTC, value and gradient", rows)
    return targets
