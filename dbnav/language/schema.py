"""A JSON Schema of model files, for editors. It knows the keys and their forms; only loading checks the meaning."""

from collections.abc import Iterable, Mapping
from itertools import combinations

from dbnav.language import forms
from dbnav.language.building import FORMAT
from dbnav.language.forms import COUNT, FLAG, LEARN, NULL, SCALAR, TEXT, Form, Setting, list_of, number, one_of, ref
from dbnav.language.parameters import RANGES


def _named(value: Form) -> Form:
    return {"type": "object", "additionalProperties": one_of(value, NULL)}


def _keys(**settings: tuple[Form, str]) -> Form:
    return forms.keys(settings)


def _never_together(keys: Iterable[str]) -> list[Form]:
    return [
        {"not": {"type": "object", "required": list(pair), "properties": {key: {"not": NULL} for key in pair}}}
        for pair in combinations(keys, 2)
    ]


def model_schema(drawn: Mapping[str, Setting]) -> Form:
    """`drawn` has the keys that name a distribution, each with what it takes."""
    rule = {
        "parents": (list_of(TEXT), "The nodes that the distribution depends on; prev(x) is x one frame ago."),
        "equals": (SCALAR, "An expression that gives the node's value."),
        **{kind: (one_of(LEARN, form), text) for kind, (form, text) in drawn.items()},
        "tie": (SCALAR, "A name. Rules with the same name share one set of numbers."),
        "fixed": (one_of(FLAG, list_of(TEXT)), "Training leaves alone all the numbers, or the arrays that are listed."),
        "shared": (list_of(TEXT), "The arrays that are the same in every row."),
        "prior": (
            number(minimum=0),
            "How many observations the starting numbers count as. 0 turns the weak prior off.",
        ),
    }
    cases = {"cases": (list_of(ref("case")), "Rules of which the first whose `when` holds applies.")}
    one_rule = {"allOf": _never_together(["equals", "cases", *drawn])}
    node = _keys(
        description=(SCALAR, "A note for readers."),
        states=(ref("states"), "A discrete node's states: a count, a list of names, or {from: a, to: b}."),
        dim=(COUNT, "A continuous node's number of values in a frame."),
        observed=(FLAG, "The data have values for this node."),
        given=(FLAG, "An input in every frame. It has no distribution."),
        static=(FLAG, "The node has one value for the whole sequence."),
        initial=(
            one_of({"enum": ["stationary", "given"]}, _keys(**rule, **cases) | _ref_all("one_rule")),
            "The rule for the frames before every parent exists.",
        ),
        weight=(SCALAR, "The power to which an observation's likelihood is raised; may be an expression."),
        **rule,
        **cases,
    )
    ends = _keys(**{"from": (number("integer"), "The first state."), "to": (number("integer"), "The last state.")})
    definitions = {
        "node": node | {"allOf": [ref("one_rule"), *_never_together(["states", "dim"])]},
        "case": _keys(when=(SCALAR, "A condition. The last case has none."), **rule) | _ref_all("one_rule"),
        "one_rule": one_rule,
        "states": one_of(COUNT, {"type": "array", "items": SCALAR, "minItems": 1, "uniqueItems": True}, ends),
        "numbers": one_of(number(), {"type": "array", "items": forms.NUMBERS}),
        "positive": one_of(number(exclusiveMinimum=0), {"type": "array", "items": forms.POSITIVE}),
        "variances": one_of(number(minimum=0), {"type": "array", "items": forms.VARIANCES}),
        "probabilities": one_of(number(minimum=0, maximum=1), {"type": "array", "items": forms.PROBABILITIES}),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "dbnav model",
        **_model(),
        "anyOf": [{"required": [key]} for key in ("nodes", "plates", "extends")],
        "definitions": definitions,
    }


def _ref_all(name: str) -> Form:
    """A reference that leaves the keywords beside it in force, which a bare `$ref` does not."""
    return {"allOf": [ref(name)]}


def _model() -> Form:
    plate = _keys(
        instances=(
            one_of(COUNT, {"type": "array", "items": SCALAR}, _named({"type": "object"})),
            "A count, a list of names, or names with their own constants.",
        ),
        nodes=(_named(ref("node")), "The nodes of each instance. They can name other, others, left and right."),
        ring=(FLAG, "The first and the last instance are neighbours."),
    )
    an_input = _keys(
        list_of=(ref("states"), "The input is a list of these states."),
        one_of=(ref("states"), "The input is one of these states."),
    )
    other_constants = one_of({"type": "object"}, TEXT)
    roles = _keys(
        transcript=(TEXT, "The input that takes the words that are said."),
        vocabulary=(TEXT, "The constant that lists the words. An untrained model gets the corpus's own."),
        position=(list_of(TEXT), "For each stream, the node that holds its place in the transcript."),
        word=(list_of(TEXT), "For each stream, the node that holds the current word."),
        word_state=(list_of(TEXT), "For each stream, the node that holds its place in the word."),
        word_start=(TEXT, "The node that is 1 in a word's first frame."),
        teacher=(TEXT, "A model with a transcript, from which this one takes its numbers."),
        cheap_start=(other_constants, "Other values for the constants, under which training starts."),
        lexicon=(_named(list_of(SCALAR)), "Each word's phones. The vocabulary then lists phones."),
        phone_constants=(other_constants, "Other values for the constants, for when the vocabulary lists phones."),
        robust_constants=({"type": "object"}, "For each constant, a value and the robust protocol's replacement."),
        robust_features=({"type": "object"}, "Pieces of the pipelines, and the robust protocol's replacements."),
        units=({"type": "object"}, "The units that training learnt in place of words."),
    )
    parameter = _keys(
        start=(forms.NUMBERS, "Its value until it is trained."),
        size=(COUNT, "How many numbers it has, if it is a list."),
        range=({"enum": list(RANGES)}, "The values that training may give it."),
    )
    return _keys(
        format=({"enum": [FORMAT]}, "The version of the language."),
        name=(SCALAR, "The model's name; by default, the file's."),
        description=(SCALAR, "What the model is, in a sentence or two."),
        extends=(TEXT, "A model file or a built-in. This file states only what differs; null removes a key."),
        constants=({"type": "object"}, "Named values. --set NAME=VALUE overrides one."),
        parameters=(_named(one_of(forms.NUMBERS, parameter)), "Learnt numbers, of which others can be formulas."),
        inputs=(_named(an_input), "Values that are given once for each sequence, such as its sentence."),
        plates=(_named(plate), "Groups of nodes that are written once and exist once per instance."),
        nodes=(_named(ref("node")), "The nodes of one frame, by name."),
        prior=(number(minimum=0, maximum=0), "0 trains all rules by plain maximum likelihood."),
        until=(SCALAR, "A condition. The sequence ends at the first frame where it holds."),
        clusters=(list_of(list_of(TEXT)), "The clusters of the factored frontier: lists of nodes or of instances."),
        streams=(_named(list_of(TEXT)), "For each observed node, feature pipelines in order of preference."),
        roles=(roles, "What the input, constants and nodes mean to the tools that work on speech."),
    )
