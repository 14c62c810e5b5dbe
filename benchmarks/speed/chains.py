"""W4: exact smoothing beside the peers, and the factored frontier from 10 to 1,000 chains."""

import importlib

import numpy as np

import dbnav
from speed import workloads
from speed.measuring import installed, isolated, once, peak_mb, resident_mb, timed
from speed.reporting import ABSENT, DISAGREES, LINEAR, Target, print_table, ratio

PEERS = {(4, 10): ("pgmpy", "pyagrum"), (12, 100): ("pyagrum", "dynamax", "hmmlearn")}
"""By chains and frames. pgmpy's memory gives out long before 12 chains, and its time grows with the frames squared."""
TOLERANCES = {"pgmpy": 1e-8, "pyagrum": 1e-8, "hmmlearn": 1e-8, "dynamax": 1e-3}
COUNTS = 10, 100, 1000


def measure_dbnav(nodes, frames, inference):
    """A small model runs first, so that the first call pays for compiling but not for imports."""
    workloads.w4(2)[1].smooth({"y0": [0, 1]}, inference=inference)
    before_mb = resident_mb()
    load_s, model = once(lambda: dbnav.load({"nodes": nodes}))

    def smooth():
        found = model.smooth(frames, inference=inference, workers=1)
        return np.column_stack([found[name][:, 1] for name in nodes if name not in frames])

    first_s, (warm_s, answer) = once(smooth)[0], timed(smooth)
    return {"load": load_s, "first call": first_s, "warm": warm_s}, answer, peak_mb(), peak_mb() - before_mb


def measure_peer(peer, nodes, frames):
    seconds, answer = timed(importlib.import_module(f"speed.peers.{peer}").chains(nodes, frames))
    return seconds, np.asarray(answer), peak_mb()


def exact():
    rows, ratios = [], {}
    for (count, length), peers in PEERS.items():
        nodes, _, frames = workloads.w4(count, length)
        size = {"chains": count, "frames": length}
        seconds, ours, memory_mb, _ = isolated(measure_dbnav, nodes, frames, "exact")
        for call in ("warm", "first call"):
            rate = length / seconds[call]
            rows.append({**size, "": f"**dbnav**, {call}", "frames a second": rate, "peak MB": memory_mb})
        for peer in peers:
            theirs_s, cells = ABSENT, {}
            if installed(peer):
                theirs_s, theirs, memory_mb = isolated(measure_peer, peer, nodes, frames)
                gap = np.abs(theirs - ours).max()
                theirs_s = theirs_s if gap <= TOLERANCES[peer] else DISAGREES
                cells = {"peak MB": memory_mb, "largest difference": f"{gap:.1g}"}
            ratios[count, peer] = {call: ratio(theirs_s, seconds[call]) for call in ("warm", "first call")}
            cells |= {f"dbnav over it, {call}": each for call, each in ratios[count, peer].items()}
            rows.append({**size, "": peer, "frames a second": ratio(length, theirs_s), **cells})
    note = "Smoothing. The first call includes compiling. dynamax (float32) and hmmlearn get a flat HMM."
    print_table("W4, exact", rows, note)
    return [
        Target(f"W4, 12 chains, exact, {call}, over pyAgrum", each, 20) for call, each in ratios[12, "pyagrum"].items()
    ]


def factored():
    rows = []
    for count in COUNTS:
        nodes, model, frames = workloads.w4(count)
        seconds, answer, _, added_mb = isolated(measure_dbnav, nodes, frames, "ff")
        rows.append({"chains": count, **{f"{call}, ms": 1000 * each for call, each in seconds.items()}})
        rows[-1]["added MB"] = added_mb
        if count == COUNTS[0]:
            true = model.smooth(frames, inference="exact")
            error = np.mean([np.abs(true[f"x{n}"][:, 1] - answer[:, n]) for n in range(count)])
    note = f"Smoothing 100 frames. At {COUNTS[0]} chains, the marginals are {error:.2g} from the exact ones on average."
    print_table("W4, factored frontier", rows, note)
    small, large = rows[-2:]
    growth = {cost: large[cost] / small[cost] * small["chains"] / large["chains"] for cost in list(large)[2:]}
    return [
        Target(f"W4, factored, {cost} per chain: 1,000 chains over 100", each, LINEAR, at_most=True)
        for cost, each in growth.items()
    ]


def w4():
    return exact() + factored()
