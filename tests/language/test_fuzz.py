"""A model with any one value changed, in its document or in its saved form, works or gives a `DbnavError`."""

import copy
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnav
from dbnav import DbnavError
from dbnav.model.loading import from_stored
from dbnav.support import storage

NAMES = ["umbrella", "autoregressive-hmm", "explicit-duration-hmm", "factorial", "hybrid-hmm", "poisson-hmm"]
NUMBERS = [0, -1, 2, 7, 0.5, 1e-300, 1e99, 1e300, np.nan, np.inf]
VALUES = [*NUMBERS, 10**400, None, True, "", "learn", "1 / 0", "prev(x)", [], [None], {}]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::dbnav.ApproximationWarning")
built_in = cache(dbnav.load)


def places(part):
    """Every (container, key) below `part`."""
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield part, key
        yield from places(part[key])


def use(model, name, random):
    drawn = built_in(name).sample(6, seed=0)
    frames = {node: values for node, values in drawn.items() if built_in(name).graph.nodes[node].observed}
    for values in (values for values in frames.values() if values.dtype.kind == "f"):
        values[random.randrange(6), 0] = random.choice(NUMBERS)
    with suppress(DbnavError):
        model.sample(6, seed=0)
    inference = random.choice(["exact", "ff"])
    with suppress(DbnavError):
        assert model.score(frames, inference=inference) < np.inf
        assert all(np.isfinite(each).all() for each in model.smooth(frames, inference=inference).values())
        model.viterbi(frames, inference=inference)
        assert not np.isnan(model.fit(frames, max_iter=1, inference=inference).history.objective).any()


@settings(max_examples=150)
@given(st.sampled_from(NAMES), st.randoms(use_true_random=True))
def test_a_changed_document(name, random):
    document = built_in(name).graph.document.plain()
    container, key = random.choice(list(places(document)))
    container[key] = copy.deepcopy(random.choice(VALUES))
    with suppress(DbnavError):
        use(dbnav.load(document), name, random)


@settings(max_examples=100)
@given(st.sampled_from(NAMES), st.randoms(use_true_random=True))
def test_a_changed_array(name, random):
    stored = built_in(name).stored()
    arrays = {group: dict(own) for group, own in stored.arrays.items()}
    own = random.choice(list(arrays.values()))
    array = own.pop(key := random.choice(list(own)))
    with np.errstate(all="ignore"):
        changes = [array * random.choice(NUMBERS), array[:0], array.T, array.astype(int), array.repeat(2, axis=-1)]
    own |= random.choice([{}, *({key: change} for change in changes)])
    with suppress(DbnavError):
        use(from_stored(storage.Stored(stored.settings, arrays), "m.dbn"), name, random)
