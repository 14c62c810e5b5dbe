"""The key `gaussian`, which stands for one of several classes."""

from dataclasses import replace

import numpy as np

from dbnav.cpds.diagonal_gaussian import DiagonalGaussian
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.full_gaussian import FullGaussian
from dbnav.cpds.gaussian import COVARIANCES, FLOORS, Gaussian, variance_floor
from dbnav.cpds.linear_gaussian import LinearGaussian
from dbnav.language.declaration import Declaration
from dbnav.language.forms import VARIANCES, Setting


class AnyGaussian(Gaussian):
    description = "A Gaussian for each state of the discrete parents. Continuous parents shift its mean."
    settings = {"covariance": Setting.choice("The form of the covariance matrices.", *COVARIANCES), **FLOORS}
    axes = {**LinearGaussian.axes, **FullGaussian.axes}

    @classmethod
    def keys(cls) -> dict[str, Setting]:
        found = super().keys()
        return found | {"variances": found["variances"]._replace(form=VARIANCES)}

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow(*cls.keys())
        variance_floor(declaration, np.ones(1))  # checks the floors now, not in training
        given, form = declaration.settings, declaration.choice("covariance", COVARIANCES)
        family: type[Gaussian] = LinearGaussian if declaration.covariate_dim else DiagonalGaussian
        if form in ("full", "tied") or ("covariances" in given and form != "spherical"):
            family = FullGaussian
        if form == "tied":
            declaration = replace(declaration, shared=declaration.shared | {"covariances"})
        if "slopes" in given and not declaration.covariate_dim:
            raise declaration.error("`slopes` need a continuous parent", key="slopes")
        for key, other in (("variances", "covariances"), ("covariances", "variances")):
            if key in given and key not in family.axes:
                raise declaration.error(f"give `{other}` instead", key=key)
        for key in ("variances", "covariances", "slopes"):
            if key in given and "means" not in given and key not in declaration.not_free:
                raise declaration.error(f"`{key}` cannot be given without `means`, unless they are fixed", key=key)
        dim = family.given_dim(declaration)
        family(declaration).limit_size(dim)
        if form == "spherical" and "variances" in given:
            arrays = family.given_arrays(declaration.without(["variances"]))
            return family(declaration, **arrays, variances=_spherical_variances(declaration, dim))
        gaussian = family(declaration, **family.given_arrays(declaration))
        gaussian.check()
        return gaussian


def _spherical_variances(declaration: Declaration, dim: int) -> np.ndarray:
    """From one number for each row, or from one for each dimension too, as `model.parameters` has them."""
    entry = declaration.settings["variances"]
    size = declaration.numbers(entry).size
    reader = declaration.without_parents() if size == 1 else declaration
    variances = reader.array(entry, 1 if size == reader.rows else dim, positive=True)
    return np.broadcast_to(variances, (declaration.rows, dim))
