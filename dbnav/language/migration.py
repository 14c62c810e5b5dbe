"""Roles for documents that state none. In the files of dbnav 0.1, the usual names gave the roles."""

from dbnav.language.source import Entry

USUAL_NAMES = {
    "transcript": ("sentence",),
    "vocabulary": ("words",),
    "position": ("word_pos",),
    "word": ("word", "spoken"),
    "word_state": ("state_pos",),
    "word_start": ("word_start",),
    "teacher": ("trained_as",),
    "cheap_start": ("start_with",),
}


def with_usual_roles(document: Entry) -> Entry:
    """The document, whose own file has no `roles`, with those that its names imply.

    A role that it inherits under a usual name is found afresh, since the file may have removed what had that name. One
    that it inherits under another name stays.
    """
    inherited = _part(document, "roles")
    kept = {role: entry for role, entry in inherited.items() if not _has_usual_name(role, entry)}
    implied = {role: _entry(names, document) for role, names in _implied(document).items() if names}
    if not (inherited or implied):
        return document
    return document.holding(document.mapping() | {"roles": Entry(implied | kept, document.place)})


def _implied(document: Entry) -> dict[str, str | list[str]]:
    constants = {name: entry.value for name, entry in _part(document, "constants").items()}
    is_prompted = "sentence" in _part(document, "inputs")
    is_loop = isinstance(constants.get("trained_as"), str) and {"spoken", "word_start"} <= set(_discrete(document))
    roles: dict[str, str | list[str]] = {}
    if is_prompted:
        roles["transcript"] = "sentence"
        roles["position"] = _named("word_pos", document)
    if is_loop:
        roles |= {"word": "spoken", "word_start": "word_start", "teacher": "trained_as"}
    else:
        roles["word"] = _named("word", document)
    if roles["word"]:
        roles["word_state"] = _named("state_pos", document)
    if (is_prompted or is_loop) and "words" in constants:
        roles["vocabulary"] = "words"
    if "start_with" in constants and isinstance(constants["start_with"], dict | None):
        roles["cheap_start"] = "start_with"
    return roles


def _has_usual_name(role: str, entry: Entry) -> bool:
    names = [item.value for item in entry.items()]
    usual = USUAL_NAMES.get(role, ())
    return bool(usual) and all(isinstance(name, str) and name.rpartition(".")[2] in usual for name in names)


def _named(name: str, document: Entry) -> list[str]:
    return [node for node in _discrete(document) if node.rpartition(".")[2] == name]


def _discrete(document: Entry) -> list[str]:
    """The discrete nodes, with those of a plate as PLATE.NODE."""
    nodes = {
        f"{plate}.{name}": node
        for plate, entry in _part(document, "plates").items()
        for name, node in _part(entry, "nodes").items()
    }
    nodes |= _part(document, "nodes")
    return [name for name, node in nodes.items() if isinstance(node.value, dict) and "states" in node.value]


def _part(entry: Entry, key: str) -> dict[str, Entry]:
    """The mapping under `key`. Whatever has another form is left for the reader of the document to report."""
    part = entry.value.get(key) if isinstance(entry.value, dict) else None
    return part.value if part and isinstance(part.value, dict) else {}


def _entry(names: str | list[str], document: Entry) -> Entry:
    value = names if isinstance(names, str) else [Entry(name, document.place) for name in names]
    return Entry(value, document.place)
