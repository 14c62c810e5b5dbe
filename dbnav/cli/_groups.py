"""Lists of options that several commands take whole, each as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from dbnav.cli import _options as options

if TYPE_CHECKING:
    from dbnav.engine.options import Settings


@dataclass(frozen=True)
class Reading:
    """How the data are read, and what is added to them."""

    labels: options.Labels = True
    ignore: options.Ignore = None
    inputs: options.Inputs = None
    text: options.Text = None


@dataclass(frozen=True)
class Engine:
    """How inference is done."""

    inference: options.Inference = "auto"
    sweeps: options.Sweeps = None
    beam: options.Beam = None
    budget: options.Budget = None
    max_error: options.MaxError = None
    workers: options.Workers = None

    @property
    def settings(self) -> "Settings":
        """The keyword arguments for a model's methods."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return cast("Settings", given | {"inference": self.inference.lower()})


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with the options of each group in place of the group's parameter."""
    parameters: list[inspect.Parameter] = []
    members: dict[str, list[str]] = {}
    signature = inspect.signature(command)
    for name, parameter in signature.parameters.items():
        if parameter.annotation in (Reading, Engine):
            own = inspect.signature(parameter.annotation).parameters
            parameters += own.values()
            members[name] = list(own)
        else:
            parameters.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, fields in members.items():
            given[name] = signature.parameters[name].annotation(**{field: given.pop(field) for field in fields})
        command(**given)

    by_name = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    gathered.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered
