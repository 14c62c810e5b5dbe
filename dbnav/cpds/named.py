"""Named parameters. Each is kept among a model's distributions, so that it is saved, edited and counted like them."""

from typing import Any, NoReturn, Self

import numpy as np

from dbnav.cpds.data import Data
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.domains import Fractions, Positives, Reals
from dbnav.errors import DbnavError
from dbnav.language.declaration import Declaration
from dbnav.language.parameters import outside
from dbnav.language.scope import Parameter


class NamedParameter(Distribution):
    """No rule draws from it. It is trained with the distributions whose formulas read it: see `joint`."""

    axes = {"value": ("dim",)}

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        blank = cls(declaration)
        if "value" in declaration.settings:  # from `with_parameters`
            changed = cls(declaration, value=declaration.array(declaration.settings["value"], *blank.shape).ravel())
            changed.check()
            return changed
        return blank.started() if blank.written_as.has_start else blank

    @property
    def written_as(self) -> Parameter:
        return self.declaration.scope.parameters[self.declaration.name]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.written_as.start.shape

    def started(self) -> Self:
        """Itself, with a value if it has none yet."""
        return self if self.ready else self.replace(value=self.written_as.start.ravel())

    def check(self) -> None:
        if self.ready and (cause := outside(self.arrays["value"], self.written_as.within)):
            raise DbnavError(f"parameter '{self.declaration.name}': {cause}")

    @property
    def ready(self) -> bool:
        return bool(self.arrays)

    @property
    def prepared(self) -> bool:
        return True

    @property
    def open(self) -> bool:
        return False

    def domain(self, name: str) -> Reals:
        domains = {"real": Reals, "positive": Positives, "probability": Fractions}
        return domains[self.written_as.within](self.arrays[name])

    def shaped(self) -> dict[str, np.ndarray]:
        return {name: array.reshape(self.shape) for name, array in self.arrays.items()}

    def written(self) -> Any:
        return {"start": self.shaped()["value"].tolist(), "range": self.written_as.within}

    def free_parameters(self) -> int:
        return self.written_as.start.size

    def prepare(self, data: Data) -> Self:
        return self

    def _has_no_node(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a named parameter is no node's distribution")

    log_prob = statistics = maximise = sample = _has_no_node
