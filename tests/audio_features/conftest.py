import json
import subprocess
import sys
from pathlib import Path

import pytest

from dbnav.features import registry
from dbnav.features.plugin import Clip
from dbnav.media.audio import Audio
from dbnav.media.recording import Recording


@pytest.fixture(scope="session")
def run():
    """Run a plug-in, found by its name, on samples in memory."""

    def compute(name, samples, rate, start_s=0.0, **settings):
        audio = Audio(samples, rate, start_s)
        clip = Clip(Recording(Path("a.wav")), lambda rate_hz=None: audio.resampled(rate_hz or rate), list, print)
        return registry.find(name)(**settings).compute(clip)

    return compute


@pytest.fixture
def accuracy(corpora):
    """The accuracy tables of a script in benchmarks/."""

    def tables(name):
        script = Path(__file__).parents[2] / "benchmarks" / "features" / f"{name}.py"
        command = [sys.executable, script, "--data", corpora, "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    return tables
