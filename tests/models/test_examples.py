"""Each example model is learnt back from its own samples."""

from dataclasses import replace

import numpy as np
import pytest

import dbnav
from dbnav.language.documents import built_in_models

SENTENCES = {"three-streams": ["yes no", "no no yes", "no"], "word-lengths": ["oh two", "seven oh", "two seven two"]}
# With every distribution left open. In the other models, zeros and the order of states are part of the structure.
OPEN = [
    *("full-covariance-hmm", "autoregressive-hmm", "factorial", "input-output-hmm", "poisson-hmm", "hybrid-hmm"),
    *("second-order-hmm", "coupled-chains", "explicit-duration-hmm", "three-streams", "word-lengths"),
]
PERTURBED = ["hierarchical-hmm", "yes-no-loop"]
NUMBERS = {"means", "variances", "covariances", "slopes", "biases", "rates", "every_row"}


def draw(model, count, seed):
    """Observed frames, inputs, and the whole samples."""
    samples, inputs = [], []
    for part in range(3):
        own = {"sentence": SENTENCES[model.name][part]} if model.graph.inputs else {}
        given = {"temperature": 5 * np.sin(np.arange(60) / (3 + part))} if "temperature" in model.graph.nodes else {}
        samples += model.sample(5000 if model.graph.until else 60, own, given=given, count=count, seed=seed + part)
        inputs += [own] * count
    seen = [name for name, node in model.graph.nodes.items() if node.observed or node.given]
    return [{name: each[name] for name in seen} for each in samples], inputs, samples


def opened(part):
    """A document without its numbers."""
    if not isinstance(part, dict):
        return [opened(each) for each in part] if isinstance(part, list) else part
    return {
        key: "learn" if key == "table" and isinstance(value, list) else opened(value)
        for key, value in part.items()
        if key not in NUMBERS
    }


def perturbed(model, rng):
    def shaken(distribution):
        arrays = dict(distribution.arrays)
        for name in arrays.keys() & set(distribution.probabilities):
            scaled = arrays[name] * rng.lognormal(0, 1, arrays[name].shape)
            arrays[name] = scaled / scaled.sum(axis=-1, keepdims=True)
        if "means" in arrays:
            arrays |= {"means": rng.normal(arrays["means"], 0.5), "variances": 3 * arrays["variances"]}
        return distribution.replace(**arrays)

    return replace(model, distributions={name: shaken(each) for name, each in model.distributions.items()})


@pytest.mark.parametrize("name", OPEN + PERTURBED)
def test_em_reaches_the_true_held_out_likelihood(name):
    true = dbnav.load(name)
    training, held_out = draw(true, 60, seed=0)[:2], draw(true, 60, seed=10)[:2]
    if name in OPEN:
        start = dbnav.load(opened(true.graph.document.plain()))
        assert not start.ready
    else:
        start = perturbed(true, np.random.default_rng(0))
    trained = start.fit(*training, tolerance=1e-5, workers=1)

    # A maximum-likelihood fit loses about chi-square(parameters) / 2 nats on fresh data of the training data's size.
    loss, count = true.score(*held_out) - trained.score(*held_out), true.free_parameters
    allowed = count / 2 + 3 * np.sqrt(count / 2 + len(loss) * loss.var())
    assert loss.sum() < allowed < 60
    untrained = start.fit(*training, max_iter=0) if name in PERTURBED else None
    assert untrained is None or (true.score(*held_out) - untrained.score(*held_out)).sum() > 5 * allowed


def test_the_word_loop_recognises_its_own_samples():
    loop = dbnav.load("yes-no-loop")
    frames, _, samples = draw(loop, 60, seed=0)
    said, heard = (
        [each["spoken"][each["word_start"] == 1].tolist() for each in all_] for all_ in (samples, loop.viterbi(frames))
    )
    assert max(map(len, said)) > 5
    assert np.mean([one == other for one, other in zip(said, heard, strict=True)]) > 0.98


def test_the_word_loop_has_the_distributions_of_the_transcribed_model():
    loop = dbnav.load("word-loop")
    transcribed = dbnav.load(loop.constants["trained_as"])
    assert loop.graph.streams == transcribed.graph.streams
    for name, declared in transcribed.graph.declarations.items():
        assert (loop.graph.declarations[name].parents, loop.graph.declarations[name].shape) == (
            declared.parents,
            declared.shape,
        )


def test_words_have_their_own_lengths():
    model = dbnav.load("word-lengths")
    assert [model.shortest({"sentence": words}) for words in ("oh", "two", "seven oh")] == [1, 2, 5]


@pytest.mark.parametrize("chains", [1, 2, 30])
def test_the_chains_share_their_tables(chains):
    assert dbnav.load("coupled-chains", {"N": chains}).free_parameters == 9


@pytest.mark.parametrize("name", built_in_models())
def test_every_built_in_has_its_name_and_a_description(name):
    model = dbnav.load(name)
    assert model.name == name
    assert model.graph.description.endswith(".")
