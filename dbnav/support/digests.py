"""The digest of code, so that nothing that was stored by other code is taken for a result of this."""

import hashlib
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


@cache
def code_digest(*places: Path) -> str:
    """Of these modules, and of all the modules in these folders.

    Kernels count in their compiled form, which is what runs, and all that a wheel has of them.
    """
    digest = hashlib.sha256()
    for place in places:
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if file == place or file.name.endswith((".py", *EXTENSION_SUFFIXES)):
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
