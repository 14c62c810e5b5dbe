"""dbnav beside its peers, on every speed target, as Markdown tables. Linux only; run it on a quiet machine.

The peers go in an environment of their own. From the checkout:

    python -m venv ../benchenv
    ../benchenv/bin/pip install -r benchmarks/requirements.txt ".[face]"
    ../benchenv/bin/python benchmarks/run.py            # everything
    ../benchenv/bin/python benchmarks/run.py w1 w5      # some sections

A peer that is not installed is reported as absent. W10 and the front-ends need the corpora of data/README.md.

Each library runs in a fresh process, on one core and one thread, so the peak memory is its own, imports included.
A time is the best of several turns, and is only given if the answer agrees with dbnav's. The paper's large protocol has
its own command, protocol.py.
"""

import argparse
import importlib.metadata
import os
import platform
import re
from functools import partial
from pathlib import Path

from speed import (
    chains,
    counting,
    ctc,
    decoding,
    emissions,
    front_ends,
    hmms,
    kalman,
    large_hmms,
    lengths,
    machine,
    online,
    sentences,
    shapes,
    tables,
    workloads,
)
from speed.measuring import isolated
from speed.reporting import ABSENT, print_table

SECTIONS = {
    "w1": partial(hmms.compare, "W1", workloads.w1),
    "w2": partial(hmms.compare, "W2", workloads.w2),
    "w3": partial(hmms.compare, "W3", workloads.w3),
    "w4": chains.w4,
    "w5": sentences.w5,
    "w6": large_hmms.w6,
    "w7": large_hmms.w7,
    "w8": large_hmms.w8,
    "w9": emissions.w9,
    "w11": decoding.w11,
    "w12": tables.w12,
    "w13": online.w13,
    "w14": lengths.w14,
    "shapes": shapes.random_shapes,
    "emissions": emissions.emissions,
    "w15": kalman.w15,
    "w17": ctc.w17,
    "gaussians": machine.gaussians,
    "cores": machine.cores,
    "short": hmms.short,
    "million": machine.million,
    "startup": machine.startup,
}
LIBRARIES = "numpy hmmlearn pomegranate torch dynamax jax statsmodels pyAgrum pgmpy librosa praat-parselmouth"


def version(library):
    return next((each.version for each in importlib.metadata.distributions(name=library)), ABSENT)


def kernels():
    """The builds that the measuring processes choose."""
    from threadpoolctl import threadpool_info

    from dbnav import simd

    blas = next(each for each in threadpool_info() if each["user_api"] == "blas")
    return {
        "dbnav's kernels": simd.builds()[-1],
        "NumPy's BLAS": " ".join(blas.get(key, "") for key in ("internal_api", "version", "architecture")),
    }


def print_setting():
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    facts = {"processor": f"{names[0]}, {len(os.sched_getaffinity(0))} cores", **isolated(kernels)}
    facts |= {"load average at the start": os.getloadavg()[0], "Python": platform.python_version()}
    facts["libraries"] = ", ".join(f"{library} {version(library)}" for library in LIBRARIES.split())
    print_table("Machine", [{"": name, "this run": value} for name, value in facts.items()])


def main():
    names = [*SECTIONS, "w10", *front_ends.SECTIONS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", type=str.lower, help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--data", type=Path, default=os.environ.get("DBNAV_DATA"), help="default: $DBNAV_DATA")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in names]:
        parser.error(f"there is no section '{unknown[0]}'; choose from {', '.join(names)}")
    sections = SECTIONS | {name: partial(front_ends.run, name, arguments.data) for name in front_ends.SECTIONS}
    sections["w10"] = partial(counting.w10, arguments.data)
    print_setting()
    if targets := [target for name in arguments.sections or names for target in sections[name]()]:
        print_table("Targets", [target.row() for target in targets])


if __name__ == "__main__":
    main()
