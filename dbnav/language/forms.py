"""The forms that values take in a model file, as pieces of JSON Schema."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Form = dict[str, Any]


def ref(name: str) -> Form:
    return {"$ref": f"#/definitions/{name}"}


def one_of(*forms: Form) -> Form:
    return {"anyOf": list(forms)}


def list_of(item: Form) -> Form:
    """Anything that is not a list counts as a list of one."""
    return one_of({"type": "array", "items": item}, item)


def number(kind: str = "number", **limits: float) -> Form:
    """A number, or an expression over constants."""
    return one_of({"type": kind, **limits}, TEXT)


def keys(settings: Mapping[str, tuple[Form, str]], closed: bool = True) -> Form:
    """A mapping with these keys and, if `closed`, no others. In a variant, null removes what the base has."""
    properties = {key: {"description": text, **one_of(form, NULL)} for key, (form, text) in settings.items()}
    return {"type": "object", "properties": properties, "additionalProperties": not closed}


NULL: Form = {"type": "null"}
TEXT: Form = {"type": "string"}
SCALAR: Form = {"type": ["string", "number", "boolean"]}
LEARN: Form = {"enum": ["learn"], "description": "Training finds the numbers."}
FLAG = one_of({"type": "boolean"}, {"enum": ["yes", "no"]})
COUNT = number("integer", minimum=1)
NUMBERS, POSITIVE, PROBABILITIES = ref("numbers"), ref("positive"), ref("probabilities")
VARIANCES = ref("variances")


class Setting(NamedTuple):
    """One key of a model file: the form of its value, and the sentence that editors show for it."""

    form: Form
    description: str

    @classmethod
    def number(cls, description: str, **limits: float) -> "Setting":
        """`limits` are JSON Schema's, such as `minimum=0`."""
        return cls(number("number", **limits), description)

    @classmethod
    def integer(cls, description: str) -> "Setting":
        return cls(COUNT, description)

    @classmethod
    def choice(cls, description: str, *words: str) -> "Setting":
        """One of the words, or a constant that holds one."""
        return cls(one_of({"enum": list(words)}, TEXT), description)
