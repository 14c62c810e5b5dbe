"""Limits are enforced quickly and in little memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    script = Path(__file__).with_name("excess.py")
    run = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    outcomes = [json.loads(line) for line in run.stdout.splitlines()]
    assert outcomes
    assert [(expected, outcome) for expected, outcome in outcomes if expected not in outcome] == []
