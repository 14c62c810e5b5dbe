"""BIF and XMLBIF files, which hold a model unrolled. pgmpy reads and writes the text."""

import gzip
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dbnav.errors import DbnavError
from dbnav.interop.networks import Names, from_pgmpy, pgmpy, unroll
from dbnav.interop.tabulating import MAX_ENTRIES
from dbnav.model import Model
from dbnav.support.files import atomic_path, decoded, reading

MAX_CHARACTERS = 64 << 20
_IS_XML = {".bif": False, ".xml": True, ".xmlbif": True, ".bifxml": True}
_BIF_SYNTAX = re.compile(r'[,;|(){}"\n]|//|/\*|\A\s|\s\Z|\A\Z')


def read_bif(path: str | os.PathLike[str], observed: Names = ()) -> Model:
    """A model from an unrolled network in a BIF or XMLBIF file, which may be gzipped. See `from_pgmpy`."""
    path, formats = Path(path), pgmpy("readwrite")
    zipped = path.suffix.lower() == ".gz"
    plain = path.with_suffix("") if zipped else path
    is_xml = _is_xml(plain)
    with reading(path), (gzip.open if zipped else open)(path, "rb") as file:
        try:
            content = file.read(MAX_CHARACTERS + 1)
        except (EOFError, zlib.error) as error:
            raise DbnavError(f"{path}: cannot unpack: {error}") from None
    if len(content) > MAX_CHARACTERS:
        raise DbnavError(f"{path}: the network is over the limit of {MAX_CHARACTERS >> 20} MB")
    # pgmpy finds the end of a block by a brace that ends its line.
    text = "".join(line.rstrip() + "\n" for line in re.split("\r\n?|\n", decoded(content, path).strip()))
    text = re.sub(r"\A<\?xml.*?\?>\s*", "", text)  # the encoding that it may name no longer applies
    try:
        reader = (formats.XMLBIFReader if is_xml else formats.BIFReader)(string=text)
        reader.variable_property = {}  # Positions and the like are of no use here, and pgmpy trips over some.
        # BIF may leave rows out, so a short file can declare a huge table, whose zeros take no memory until now.
        if not is_xml and sum(table.size for table in reader.variable_cpds.values()) > MAX_ENTRIES:
            raise DbnavError(f"{path}: its tables hold more than {MAX_ENTRIES:,} numbers")
        network = reader.get_model()
    except (ValueError, LookupError, AttributeError, TypeError, SyntaxError, MemoryError) as error:
        raise DbnavError(f"{path}: pgmpy cannot read it as {'XMLBIF' if is_xml else 'BIF'}: {error!r:.200}") from None
    try:
        return from_pgmpy(network, observed, plain.stem)
    except DbnavError as error:
        raise DbnavError(f"{path}: {error}") from None


def write_bif(
    model: Model,
    path: str | os.PathLike[str],
    length: int | None = None,
    inputs: Mapping[str, Any] | None = None,
    *,
    without: Names = (),
) -> None:
    """Write the model unrolled, by default to the fewest frames from which `read_bif` can recover it."""
    is_xml = _is_xml(Path(path))
    fewest = 1 + max(1, *(node.order for node in model.graph.nodes.values()))
    network = unroll(model, fewest if length is None else length, inputs, without=without)
    labels = {cpd.variable: [str(state) for state in cpd.state_names[cpd.variable]] for cpd in network.cpds}
    if is_xml:
        for cpd in network.cpds:  # pgmpy would write the state -1 as _1, so it gets numbers, which are renamed below.
            cpd.state_names = {**cpd.state_names, cpd.variable: range(cpd.variable_card)}
        writer = pgmpy("readwrite").XMLBIFWriter(network)
        for variable, outcomes in writer.states.items():
            for outcome, label in zip(outcomes, labels[variable], strict=True):
                outcome.text = label
    else:
        for name in (name for variable, states in labels.items() for name in (variable, *states)):
            if _BIF_SYNTAX.search(name):
                raise DbnavError(f"{path}: BIF cannot hold the name '{name}'. Write XMLBIF (.xml) instead.")
        network.name = re.sub(r"[^\w-]|variable|probability", "_", network.name)
        writer = pgmpy("readwrite").BIFWriter(network)
    with atomic_path(path) as scratch:
        scratch.write_text(str(writer), encoding="utf-8")


def _is_xml(path: Path) -> bool:
    if path.suffix.lower() not in _IS_XML:
        raise DbnavError(f"{path}: the name must end in .bif for BIF, or in .xml, .xmlbif or .bifxml for XMLBIF")
    return _IS_XML[path.suffix.lower()]
