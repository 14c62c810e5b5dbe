import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["DBNAV_CACHE"] = "off"  # no test reads or fills the user's own feature cache

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora named by DBNAV_DATA; see data/README.md."""
    folder = os.environ.get("DBNAV_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DBNAV_DATA does not name a folder of real corpora")
    return Path(folder).resolve()


@pytest.fixture
def without_chains(monkeypatch):
    """Plain hidden Markov models then go to the general kernels, as larger data or other models would."""
    monkeypatch.setattr("dbnav.engine.planned.forms.chain_is_faster", lambda *_: False)
