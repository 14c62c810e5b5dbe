"""W12: a large CSV file through `dbnav infer`, beside pandas reading and writing the same file."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from speed.measuring import isolated, once
from speed.reporting import DISAGREES, Target, print_table, ratio

SIZE_BYTES = 60_000_000
TURNS = 2
COPY = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
SHAPES = {
    "2 states, 1 number, sequences of 100": (2, 1, 100),
    "8 states, 13 numbers, sequences of 500": (8, 13, 500),
}


def write_inputs(folder, states, dim, length, size_bytes):
    """A Gaussian HMM's file, and a table of about this size with six decimals. Gives the model and the frames."""
    import pandas as pd
    import yaml

    import dbnav

    rng = np.random.default_rng(0)
    chain = {"states": states, "parents": ["prev(state)"], "initial": {"table": [1 / states] * states}}
    chain["table"] = rng.dirichlet(np.ones(states), states).tolist()
    gaussian = {"means": rng.normal(size=(states, dim)).tolist(), "variances": np.ones((states, dim)).tolist()}
    nodes = {"state": chain, "x": {"observed": True, "dim": dim, "parents": ["state"], "gaussian": gaussian}}
    (folder / "model.yaml").write_text(yaml.safe_dump({"nodes": nodes}))
    count = round(size_bytes / (length * (8.5 + 9.4 * dim)))
    frames = rng.normal(size=(count, length, dim)).round(6)
    table = pd.DataFrame(frames.reshape(-1, dim), columns=[f"x[{number}]" for number in range(dim)])
    table.insert(0, "frame", np.tile(np.arange(length), count))
    table.insert(0, "sequence", np.arange(count).repeat(length))
    table.to_csv(folder / "in.csv", index=False)
    return dbnav.load(folder / "model.yaml"), frames


def measure(shape, size_bytes):
    """Whole processes are timed, imports included."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, frames = write_inputs(folder, *shape, size_bytes)
        source, copy, output = (folder / name for name in ("in.csv", "copy.csv", "out.csv"))
        commands = {
            "pandas, s": ["-c", COPY, source, copy],
            "dbnav infer, s": ["-m", "dbnav", "infer", folder / "model.yaml", source, "-o", output],
        }
        row = {"MB in": source.stat().st_size / 1e6}
        for what, arguments in commands.items():
            run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
            row[what] = min(once(run)[0] for _ in range(TURNS))
        row["MB out"] = output.stat().st_size / 1e6
        written = pd.read_csv(output).to_numpy()[-frames.shape[1] :, 2:]
        if not np.allclose(written, model.smooth({"x": frames[-1]})["state"], rtol=0, atol=1e-12):
            row["dbnav infer, s"] = DISAGREES
    return row


def w12(size_bytes=SIZE_BYTES):
    rows = [{"data": name, **isolated(measure, shape, size_bytes)} for name, shape in SHAPES.items()]
    print_table(
        "W12", rows, "pandas reads the table and writes it back. dbnav reads it, smooths, and writes the posteriors."
    )
    return [
        Target(
            f"W12, {row['data']}: time over pandas'", ratio(row["dbnav infer, s"], row["pandas, s"]), 2, at_most=True
        )
        for row in rows
    ]
