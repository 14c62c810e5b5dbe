"""Limits are enforced quickly and in little memory, and docs/limits.md states them."""

import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

STATED = {
    "a model file": "language.documents:MAX_FILE_BYTES language.reading:MAX_VALUES,VALUE_CHARACTERS,MAX_DEPTH",
    "a chain of `extends`": "language.documents:MAX_EXTENDS",
    "an expression": "language.parsing:MAX_EXPRESSION_LENGTH,MAX_EXPRESSION_DEPTH",
    "a lag": "language.scope:MAX_LAG",
    "a node": "language.states:MAX_STATES language.nodes:MAX_DIM,MAX_PARENTS",
    "all nodes together": "language.plates:MAX_NODES language.scope:MAX_ALL_STATES,MAX_ALL_TERMS",
    "all distributions together": "language.scope:MAX_ALL_NUMBERS",
    "a distribution's number": "language.declaration:MAX_MAGNITUDE",
    "a named parameter": "language.parameters:MAX_SIZE",
    "standard errors": "learning.standard_errors:MAX_FREE_NUMBERS",
    "a saved model": "support.storage:MAX_EXPANSION_BYTES",
    "a frame's arcs": "compiler.plan:BUDGET",
    "a `weight`": "engine.weights:MAX_WEIGHT cpds.soft_evidence:MAX_LOG",
    "an observation": "language.declaration:MAX_MAGNITUDE cpds.poisson:MAX_COUNT",
    "an input's list": "engine.reading:MAX_INPUT_LENGTH",
    "structure search": "structure.learning:MAX_NODES structure.learning:MAX_VALUES",
    "a sample": "engine.sampling:MAX_VALUES",
    "a table (": "support.tables.reading:MAX_BYTES,MAX_LINES,MAX_CELLS "
    "support.tables.header:MAX_LINE_BYTES,MAX_COLUMNS,HEADER_LINES",
    "a `.npz`": "support.archives:MAX_BYTES",
    "sequences in one file": "sequences.sequences:MAX_SEQUENCES",
    "a label file": "corpora.spans:MAX_BYTES corpora.labels:MAX_TIME_S",
    "a transcript": "corpora.recipes:MAX_TRANSCRIPT_BYTES",
    "a lexicon": "corpora.lexicon:MAX_BYTES,MAX_PHONES",
    "learnt units": "recordings.prompting:MOST_UNITS",
    "landmarks": "features.visual.landmark_files:MOST_POINTS,MOST_PIXELS,MOST_FRAMES,MOST_POINT_BYTES",
    "sound": "media.sound_track:MIN_RATE_HZ,MAX_RATE_HZ,MAX_SAMPLES,LONGEST_GAP_S",
    "a pipeline": "features.pipeline:_MOST_STEPS,_LONGEST_TEXT",
    "a feature": "features.contract:WIDEST,LARGEST_VALUE",
    "the correlation study": "features.joint.context:MOST_PREDICTORS analysis.correlation.study:LONGEST_CONTEXT_MS",
    "a BIF or XMLBIF file": "interop.bif:MAX_CHARACTERS",
    "a converted table": "interop.tabulating:MAX_ENTRIES",
    "an unrolled network": "language.plates:MAX_NODES",
    "a drawing": "plots.drawing:MAX_FRAMES plots.drawing.layout:MAX_NODES,MAX_ARROWS plots.drawing.labels:MAX_LABEL",
    "a plot of posteriors": "plots.panels:MOST_FRAMES plots.posteriors:MOST_NODES",
    "a lattice plot": "plots.lattice:MOST_MODELS,MOST_SIDE",
    "a plot of leads": "plots.leads:MOST_WORDS",
}


@pytest.mark.parametrize("what", STATED)
def test_the_page_has_the_numbers_of_the_code(what):
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text("utf-8")
    [row] = re.findall(rf"\| {re.escape(what)}.*\| (.*) \|", page)
    stated = {
        float(number.replace(",", "")) * {"": 1, " MB": 2**20, " GB": 2**30}[unit]
        for number, unit in re.findall(r"(\d[\d,]*(?:e[-+]\d+)?)( [MG]B)?", row)
    }
    for module, names in (part.split(":") for part in STATED[what].split()):
        assert {pkgutil.resolve_name(f"dbnav.{module}:{name}") for name in names.split(",")} <= stated


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    script = Path(__file__).with_name("excess.py")
    run = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    outcomes = [json.loads(line) for line in run.stdout.splitlines()]
    assert outcomes
    assert [(expected, outcome) for expected, outcome in outcomes if expected not in outcome] == []
