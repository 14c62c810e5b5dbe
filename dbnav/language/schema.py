"""A JSON Schema of model files, for editors. It knows the keys and their forms; only loading checks the meaning."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

from dbnav.language.building import FORMAT

Schema = dict[str, Any]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _one_of(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _list(item: Schema) -> Schema:
    """Anything that is not a list counts as a list of one."""
    return _one_of({"type": "array", "items": item}, item)


def _named(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": _one_of(value, _NULL)}


def _keys(**keys: tuple[Schema, str]) -> Schema:
    """A mapping with these keys and no others. In a variant, null removes what the base has."""
    properties = {key: {"description": text, **_one_of(form, _NULL)} for key, (form, text) in keys.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _choice(*words: str) -> Schema:
    """One of the words, or a constant that holds one."""
    return _one_of({"enum": list(words)}, _TEXT)


def _number(kind: str = "number", **limits: float) -> Schema:
    """A number, or an expression over constants."""
    return _one_of({"type": kind, **limits}, _TEXT)


def _never_together(keys: Iterable[str]) -> list[Schema]:
    return [
        {"not": {"type": "object", "required": list(pair), "properties": {key: {"not": _NULL} for key in pair}}}
        for pair in combinations(keys, 2)
    ]


_NULL: Schema = {"type": "null"}
_TEXT: Schema = {"type": "string"}
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_FLAG = _one_of({"type": "boolean"}, {"enum": ["yes", "no"]})
_LEARN: Schema = {"enum": ["learn"], "description": "Training finds the numbers."}
_COUNT = _number("integer", minimum=1)
_NUMBERS, _POSITIVE, _PROBABILITIES = _ref("numbers"), _ref("positive"), _ref("probabilities")

_FLOORS = {
    "variance_floor": (_number(exclusiveMinimum=0), "Training keeps every variance at or above this."),
    "relative_floor": (_number(minimum=0, maximum=1), "A variance floor, as a share of the training data's variance."),
}
_BACKOFF = (_list(_TEXT), "The parents on which rarely seen rows fall back.")
_DISTRIBUTIONS: dict[str, tuple[Schema, str]] = {
    "table": (
        _one_of(
            _PROBABILITIES,
            _keys(
                every_row=(_PROBABILITIES, "One row of probabilities, with which all rows start."),
                backoff=_BACKOFF,
                strength=(_number(exclusiveMinimum=0), "How many observations the backoff row counts as."),
            ),
        ),
        "Probabilities: one axis per parent, in order, then the node's own. Or `learn`.",
    ),
    "gaussian": (
        _keys(
            mixtures=(_COUNT, "The number of components in each row."),
            covariance=(_choice("diagonal", "full"), "The form of the covariance matrices."),
            weights=(_PROBABILITIES, "(parents..., mixtures)"),
            means=(_NUMBERS, "(parents..., mixtures, dim); an own axis of size 1 may be left out."),
            variances=(_POSITIVE, "Shaped as `means`."),
            covariances=(_NUMBERS, "(parents..., mixtures, dim, dim)"),
            slopes=(_NUMBERS, "(parents..., mixtures, dim, the continuous parents' values)"),
            **_FLOORS,
        ),
        "A Gaussian or a mixture for each state of the discrete parents. Continuous parents shift its mean.",
    ),
    "additive": (
        _keys(
            means=(_NUMBERS, "For each parent, a (states, dim) table of what it adds."),
            variances=(_POSITIVE, "(dim,), shared by all rows."),
            **_FLOORS,
        ),
        "A Gaussian whose mean is the sum of one contribution from each parent.",
    ),
    "softmax": (
        _keys(
            biases=(_NUMBERS, "(parents..., states)"),
            slopes=(_NUMBERS, "(parents..., states, the continuous parents' values)"),
        ),
        "A discrete node whose log-odds are linear in its continuous parents.",
    ),
    "poisson": (_keys(rates=(_POSITIVE, "(parents..., dim)")), "Independent Poisson counts."),
    "duration": (
        _keys(
            family=(_choice("poisson", "geometric", "gaussian"), "The shape of the distribution."),
            means=(_NUMBERS, "(parents...): the mean duration."),
            deviations=(_POSITIVE, "(parents...): the standard deviation, for the gaussian family."),
        ),
        "A parametric distribution over a range of states.",
    ),
    "soft_evidence": (
        _keys(
            values=(_choice("probabilities", "logs"), "What the scorer gives."),
            class_priors=(_POSITIVE, "(parents...): a classifier's posteriors are divided by these."),
        ),
        "Scores from outside: in each frame, one for each combination of the parents' states.",
    ),
    "integers": (
        _keys(
            run_length_of=(_SCALAR, "A condition. Each row learns for how many frames it stays true."),
            quantile=(_number(minimum=0, maximum=1), "The quantile of those lengths that a row keeps."),
            min_count=(_COUNT, "A row seen less often than this falls back."),
            backoff=_BACKOFF,
            every_row=(_number("integer"), "The value with which all rows start."),
        ),
        "A learnt table that holds one value for each combination of the parents' states.",
    ),
}


def model_schema(kinds: Iterable[str]) -> Schema:
    """`kinds` are the keys that name a distribution. One from another package may have any settings."""
    drawn = {kind: _DISTRIBUTIONS.get(kind, ({}, "A distribution from an installed package.")) for kind in kinds}
    rule = {
        "parents": (_list(_TEXT), "The nodes that the distribution depends on; prev(x) is x one frame ago."),
        "equals": (_SCALAR, "An expression that gives the node's value."),
        **{kind: (_one_of(_LEARN, form), text) for kind, (form, text) in drawn.items()},
        "tie": (_SCALAR, "A name. Rules with the same name share one set of numbers."),
        "fixed": (_FLAG, "Training leaves the numbers alone."),
        "prior": (_number(minimum=0), "How many observations the starting numbers count as, in each row."),
    }
    cases = {"cases": (_list(_ref("case")), "Rules of which the first whose `when` holds applies.")}
    one_rule = {"allOf": _never_together(["equals", "cases", *drawn])}
    node = _keys(
        description=(_SCALAR, "A note for readers."),
        states=(_ref("states"), "A discrete node's states: a count, a list of names, or {from: a, to: b}."),
        dim=(_COUNT, "A continuous node's number of values in a frame."),
        observed=(_FLAG, "The data have values for this node."),
        given=(_FLAG, "An input in every frame. It has no distribution."),
        initial=(_keys(**rule, **cases) | _ref_all("one_rule"), "The rule for the frames before every parent exists."),
        weight=(_SCALAR, "The power to which an observation's likelihood is raised; may be an expression."),
        **rule,
        **cases,
    )
    ends = _keys(**{"from": (_number("integer"), "The first state."), "to": (_number("integer"), "The last state.")})
    definitions = {
        "node": node | {"allOf": [_ref("one_rule"), *_never_together(["states", "dim"])]},
        "case": _keys(when=(_SCALAR, "A condition. The last case has none."), **rule) | _ref_all("one_rule"),
        "one_rule": one_rule,
        "states": _one_of(_COUNT, {"type": "array", "items": _SCALAR, "minItems": 1, "uniqueItems": True}, ends),
        "numbers": _one_of(_number(), {"type": "array", "items": _NUMBERS}),
        "positive": _one_of(_number(exclusiveMinimum=0), {"type": "array", "items": _POSITIVE}),
        "probabilities": _one_of(_number(minimum=0, maximum=1), {"type": "array", "items": _PROBABILITIES}),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "dbnav model",
        **_model(),
        "anyOf": [{"required": [key]} for key in ("nodes", "plates", "extends")],
        "definitions": definitions,
    }


def _ref_all(name: str) -> Schema:
    """A reference that leaves the keywords beside it in force, which a bare `$ref` does not."""
    return {"allOf": [_ref(name)]}


def _model() -> Schema:
    plate = _keys(
        instances=(
            _one_of(_COUNT, {"type": "array", "items": _SCALAR}, _named({"type": "object"})),
            "A count, a list of names, or names with their own constants.",
        ),
        nodes=(_named(_ref("node")), "The nodes of each instance. They can name other, others, left and right."),
        ring=(_FLAG, "The first and the last instance are neighbours."),
    )
    an_input = _keys(
        list_of=(_ref("states"), "The input is a list of these states."),
        one_of=(_ref("states"), "The input is one of these states."),
    )
    other_constants = _one_of({"type": "object"}, _TEXT)
    roles = _keys(
        transcript=(_TEXT, "The input that takes the words that are said."),
        vocabulary=(_TEXT, "The constant that lists the words. An untrained model gets the corpus's own."),
        position=(_list(_TEXT), "For each stream, the node that holds its place in the transcript."),
        word=(_list(_TEXT), "For each stream, the node that holds the current word."),
        word_state=(_list(_TEXT), "For each stream, the node that holds its place in the word."),
        word_start=(_TEXT, "The node that is 1 in a word's first frame."),
        teacher=(_TEXT, "A model with a transcript, from which this one takes its numbers."),
        cheap_start=(other_constants, "Other values for the constants, under which training starts."),
        lexicon=(_named(_list(_SCALAR)), "Each word's phones. The vocabulary then lists phones."),
        phone_constants=(other_constants, "Other values for the constants, for when the vocabulary lists phones."),
        units=({"type": "object"}, "The units that training learnt in place of words."),
    )
    return _keys(
        format=({"enum": [FORMAT]}, "The version of the language."),
        name=(_SCALAR, "The model's name; by default, the file's."),
        description=(_SCALAR, "What the model is, in a sentence or two."),
        extends=(_TEXT, "A model file or a built-in. This file states only what differs; null removes a key."),
        constants=({"type": "object"}, "Named values. --set NAME=VALUE overrides one."),
        inputs=(_named(an_input), "Values that are given once for each sequence, such as its sentence."),
        plates=(_named(plate), "Groups of nodes that are written once and exist once per instance."),
        nodes=(_named(_ref("node")), "The nodes of one frame, by name."),
        until=(_SCALAR, "A condition. The sequence ends at the first frame where it holds."),
        clusters=(_list(_list(_TEXT)), "The clusters of the factored frontier: lists of nodes or of instances."),
        streams=(_named(_list(_TEXT)), "For each observed node, feature pipelines in order of preference."),
        roles=(roles, "What the input, constants and nodes mean to the tools that work on speech."),
    )
