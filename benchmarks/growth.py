"""Every feature on a small input and on one ten times larger, through Python and the command line, worst growth first.

    python benchmarks/growth.py [VIDEO_OF_A_FACE]

The shapes are in no other benchmark: odd sizes, ragged lengths, one speaker, 1,000 words. Times are processor seconds.
A growth near 10 is linear; start-up makes that of a command smaller. The face's video should last a few seconds.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
import wave
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import yaml
from speed.workloads import w4

import dbnav
from dbnav.corpora.simulator import simulate
from dbnav.explaining import explain
from dbnav.features import Recording, extract
from dbnav.features.memo import MEMO
from dbnav.plots.drawing import svg

os.environ |= {"DBNAV_CACHE": "off", "OPENBLAS_NUM_THREADS": "1"}
MODELS = "umbrella full-covariance-hmm autoregressive-hmm factorial input-output-hmm poisson-hmm explicit-duration-hmm"
MODELS += " hybrid-hmm second-order-hmm hierarchical-hmm coupled-chains"
SOUND = ["mfcc | deltas", "energy", "filterbank", "pitch", "formants", "mfcc | standardize | pca(components=5)"]
FACE = ["lips", "motion", "synchrony"]
CROPS = ["mouth_dct | center", "cross_dct", "correlation"]


def seconds(work):
    def now():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = now()
    work()
    return now() - start


def command(line):
    return partial(subprocess.run, [sys.executable, "-m", "dbnav", *line.split()], check=True, capture_output=True)


def inference(scale):
    rng = np.random.default_rng(0)
    for name in MODELS.split():
        model, length = dbnav.load(name), 7001 * scale
        given = {key: rng.normal(size=(length, node.dim)) for key, node in model.graph.nodes.items() if node.given}
        sample = model.sample(length, given=given, seed=0)
        whole = {key: sample[key] for key, node in model.graph.nodes.items() if node.observed or node.given}
        cuts = np.unique([0, *rng.integers(length, size=37 * scale), length])
        ragged = [{key: values[a:b] for key, values in whole.items()} for a, b in pairwise(cuts)]
        yield f"{name}: sample", partial(model.sample, length, given=given)
        yield f"{name}: sample_paths", partial(model.sample_paths, whole)
        for shape, frames in (("one sequence", whole), ("ragged", ragged)):
            for method in ("score", "filter", "smooth", "viterbi"):
                yield f"{name}: {method}, {shape}", partial(getattr(model, method), frames, workers=1)
            yield f"{name}: fit, {shape}", partial(model.fit, frames, max_iter=2, tolerance=0, workers=1)
    online = dbnav.load("umbrella").online()
    yield "frame by frame", lambda: [online.update({"umbrella": 1}) for _ in range(301 * scale)]


def structure(scale):
    nodes, model, frames = w4(53 * scale, length=41)
    Path("chains.yaml").write_text(yaml.safe_dump(model.graph.document.plain()))
    yield "chains: load YAML", partial(dbnav.load, "chains.yaml")
    yield "chains: load a dictionary", partial(dbnav.load, {"nodes": nodes})
    yield "chains: save", partial(model.save, "chains.dbn")
    yield "chains: load saved", partial(dbnav.load, "chains.dbn")
    for method in ("score", "filter", "smooth", "viterbi"):
        yield f"chains: factored {method}", partial(getattr(model, method), frames, inference="ff")
    yield "chains: factored fit", partial(model.fit, frames, max_iter=2, inference="ff")
    yield "chains: explain", partial(explain, model, inference="ff")
    yield "chains: draw", partial(svg, model)
    for line in ("check chains.yaml --inference ff", "draw chains.yaml -o c.svg", "explain chains.yaml --inference ff"):
        yield f"dbnav {line}", command(line)
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(100 * scale)]
    inputs = [{"sentence": list(rng.choice(words, 3))} for _ in words]
    sizes = rng.integers(40, 90, len(words))
    frames = [
        {"audio.observation": rng.normal(size=(n, 7)), "video.observation": rng.normal(size=(n, 3))} for n in sizes
    ]
    trained = (blank := dbnav.load("avcm", {"words": words})).fit(frames, inputs, max_iter=0)
    yield "100 or 1,000 words: fit", partial(blank.fit, frames, inputs, max_iter=1, workers=1)
    yield "100 or 1,000 words: one speaker's scores", partial(trained.score, frames, inputs, workers=1)
    yield "100 or 1,000 words: adapt", partial(trained.adapt, frames, inputs, workers=1)


def features(scale, video):
    def afresh(recording, pipeline):
        MEMO.clear()
        extract(recording, pipeline)

    rng, length_s = np.random.default_rng(0), 7 * scale
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        times = np.arange(22050 * length_s) / 22050
        file.writeframes(
            (6000 * (times * 130 % 1) * (1 + np.sin(9 * times)) + rng.normal(0, 50, len(times))).astype("<i2")
        )
    np.save("crops.npy", rng.integers(256, size=(25 * length_s, 37, 53), dtype=np.uint8))
    cases = [(Recording("sound.wav", "crops.npy"), pipeline) for pipeline in SOUND + CROPS]
    if video:
        points = np.resize(each := extract(video, "landmarks").values, (25 * length_s, *each.shape[1:]))
        np.savez("points.npz", values=points, times=(np.arange(len(points)) + 0.5) / 25)
        cases += [(Recording("sound.wav", landmarks="points.npz"), pipeline) for pipeline in FACE]
    for recording, pipeline in cases:
        yield f"feature {pipeline.replace('|', 'then')}", partial(afresh, recording, pipeline)
    yield "dbnav features", command("features sound.wav --feature pitch -o f.npz")


def commands(scale):
    manifest = simulate(f"corpus{scale}", speakers=3, sentences=scale, repetitions=4)
    lines = {
        "sample to CSV": f"sample umbrella --count {301 * scale} -o seen.csv",
        "fit on CSV": "fit umbrella seen.csv --max-iter 2 -o u.dbn",
        "infer, CSV in and out": "infer u.dbn seen.csv --smoothed beliefs.csv",
        "plot": "plot posteriors u.dbn seen.csv -o p.png",
        "prepare": f"prepare folders corpus{scale} -o folders.csv",
        "align": f"align avcm {manifest} -o aligned{scale}",
        "compare, with its report": f"compare {manifest} --model chmm --folds 2 --snr 10 -o compared{scale}",
        "enroll": f"enroll {manifest} --model audio-only -o speakers.dbn",
        "correlate": f"correlate {manifest}",
    }
    yield from ((f"dbnav {what}", command(line)) for what, line in lines.items())


def main(video=None):
    video, found = video and Path(video).resolve(), {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for scale in (1, 10):
            for cases in (inference(scale), structure(scale), features(scale, video), commands(scale)):
                for what, work in cases:
                    turns = 1 if what.startswith("dbnav") else 2  # the first turn compiles and imports
                    found.setdefault(what, []).append(min(seconds(work) for _ in range(turns)))
    print("| what | small, s | ten times larger, s | growth |\n|---|--:|--:|--:|")
    for what, (small, large) in sorted(found.items(), key=lambda item: item[1][0] / item[1][1]):
        print(f"| {what} | {small:.4f} | {large:.4f} | {large / small:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
