"""Tries inputs past each limit under a cap on memory, and prints how each ended. `test_limits` runs it."""

import io
import json
import resource
import sys
import zipfile
from pathlib import Path

import numpy as np

import dbnav

FOLDER = Path(sys.argv[1])
COIN = {"states": 2, "table": [0.5, 0.5]}


def text(content, size=None):
    with (FOLDER / "m.yaml").open("w") as file:
        file.write(content)
        file.truncate(size)
    return FOLDER / "m.yaml"


def aliases(first, form, count):
    return text(f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {form(f'*a{n}')}\n" for n in range(count)))


def chain(count):
    for number in range(count):
        (FOLDER / f"{number}.yaml").write_text(f"extends: {number + 1}.yaml")
    return FOLDER / "0.yaml"


def node(constants=None, **keys):
    return {"constants": constants, "nodes": {"a": COIN, "b": {"states": 2, **keys}}}


def nested(form, count):
    expression = "a"
    for _ in range(count):
        expression = form.format(expression)
    return node(equals=expression)


def plate(count, **keys):
    return {"plates": {"p": {"instances": count, "nodes": {"a": keys}}}}


def saved(shape, padding=0):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(FOLDER / "m.dbn", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("dbnav.json", json.dumps({"kind": "model", "format": 1, "arrays": [["a", "b"]]}))
        archive.writestr("0.npy", header.getvalue() + bytes(padding))
    return FOLDER / "m.dbn"


def tables():
    return {"t0": [1] * 1000} | {f"t{n + 1}": [f"t{n}"] * 1000 for n in range(5)}


# What the message must say, or "loads" for large input within the limits.
CASES = [
    ("limit of 64 MB", lambda: text("", 65 << 20)),
    ("2,000,000 values", lambda: aliases(1, lambda last: f"[{', '.join([last] * 10)}]", 12)),
    ("2,000,000 values", lambda: aliases("x" * 10**6, lambda last: f"[{', '.join([last] * 10)}]", 4)),
    ("2,000,000 values", lambda: node(states=range(10**30))),
    ("64 deep", lambda: aliases(1, lambda last: "[" * 50 + last + "]" * 50, 60)),
    ("more than 64 files", lambda: chain(70)),
    ("4,000 characters", lambda: node(equals="a+" * 10**5 + "a")),
    ("100 deep", lambda: nested("abs({})", 150)),
    ("chains of comparisons", lambda: nested("(0 <= {} <= 1)", 40)),
    ("expected a number", lambda: node(states="9**9**9")),
    ("above 1e308", lambda: node(states=10**5000)),
    ("64 frames back", lambda: node(parents="prev(" * 10**5 + "a" + ")" * 10**5, table="learn")),
    ("64 frames back", lambda: nested("prev({})", 65)),
    ("1 to 1,000,000", lambda: node(states=10**9)),
    ("limit is 10,000,000", lambda: plate(1000, states=10**6, equals=0)),
    ("1 to 200,000", lambda: plate(10**9, **COIN)),
    ("limit is 60", lambda: plate(1000, states=1, parents="prev(p.a)", table="learn")),
    ("limit is 1,000,000", lambda: node({"t": np.ones(2 * 10**6)}, equals="min(t)")),
    ("limit is 50,000,000", lambda: plate(1000, states=7000, parents="prev(a)", table="learn")),
    ("limit is 50,000,000", lambda: plate(1, dim=10**5, observed=True, gaussian={"mixtures": 10**4})),
    ("1 to 100,000", lambda: plate(1, dim=10**9, observed=True, gaussian="learn")),
    ("50,000,000 numbers", lambda: node(tables(), table="t5")),
    ("cannot fit", lambda: saved((10**30,))),
    ("not compressed", lambda: saved((1,), 20 << 20)),
    ("loads", lambda: nested("({} == 1)", 45)),
    ("loads", lambda: nested("({} in [0, 1, 1])", 45)),
    ("loads", lambda: node(equals="0 + (" + "0 if a else " * 60 + "1)")),
    ("loads", lambda: node(equals=" or ".join("a" * 700))),
    ("loads", lambda: text("nodes: {a: {states: 50000, table: [" + "0.00002, " * 50_000 + "]}} ")),
]

used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (1 << 30),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for expected, make in CASES:
    try:
        dbnav.load(make())
        outcome = "loads"
    except dbnav.DbnavError as error:
        outcome = str(error)[:500]
    sys.stdout.write(json.dumps([expected, outcome]) + "\n")
