"""Conditional distributions, one file each. A package adds its own through the entry point `dbnav.distributions`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from dbnav.cpds.distribution import Affine, Categorical, Data, Distribution, Prior
from dbnav.language.declaration import Declaration
from dbnav.language.source import about_node

__all__ = ["Affine", "Categorical", "Data", "Declaration", "Distribution", "Prior"]

GROUP = "dbnav.distributions"
_BUILT_IN = {
    "table": "table:Table",
    "gaussian": "gaussian:Gaussian",
    "integers": "integers:Integers",
    "additive": "additive:Additive",
    "softmax": "softmax:Softmax",
    "poisson": "poisson:Poisson",
    "duration": "duration:Duration",
    "soft_evidence": "soft_evidence:SoftEvidence",
}


@cache
def kinds() -> dict[str, EntryPoint]:
    """The keys that name a distribution in a model file. None is imported until a model uses it."""
    built_in = {kind: EntryPoint(kind, f"{__name__}.{where}", GROUP) for kind, where in _BUILT_IN.items()}
    return built_in | {point.name: point for point in entry_points(group=GROUP) if point.name not in built_in}


def declare(declaration: Declaration) -> Distribution:
    """The distribution that a model file describes, holding whatever numbers the file gives."""
    family = kinds()[declaration.kind].load()
    if family.discrete != (declaration.states is not None):
        needs = "a node with `states`" if family.discrete else "a continuous node: one with `dim`, not `states`"
        raise declaration.error(f"`{declaration.kind}` needs {needs}")
    if declaration.covariate_dim and not family.takes_covariates:
        hint = "`gaussian` and `softmax` can."
        raise declaration.error(f"`{declaration.kind}` cannot have a continuous parent", hint)
    with about_node(declaration.node):
        distribution: Distribution = family.declare(declaration)
    if declaration.fixed and not distribution.ready:
        raise declaration.error("it is `fixed`, so all its numbers must be given")
    if declaration.prior and not distribution.takes_priors:
        raise declaration.error(f"`{declaration.kind}` takes no `prior`")
    return distribution
