"""The key `gaussian`, which stands for one of several classes."""

import numpy as np

from dbnav.cpds.diagonal_gaussian import DiagonalGaussian
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.gaussian import FLOORS, Gaussian, variance_floor
from dbnav.cpds.linear_gaussian import FullGaussian, LinearGaussian
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

COVARIANCES = ("diagonal", "full")


class AnyGaussian(Gaussian):
    description = "A Gaussian for each state of the discrete parents. Continuous parents shift its mean."
    settings = {"covariance": Setting.choice("The form of the covariance matrices.", *COVARIANCES), **FLOORS}
    axes = {**LinearGaussian.axes, **FullGaussian.axes}

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow(*cls.keys())
        variance_floor(declaration, np.ones(1))  # checks the floors now, not in training
        given = declaration.settings
        family: type[Gaussian] = LinearGaussian if declaration.covariate_dim else DiagonalGaussian
        if declaration.choice("covariance", COVARIANCES) == "full" or "covariances" in given:
            family = FullGaussian
        if "slopes" in given and not declaration.covariate_dim:
            raise declaration.error("`slopes` need a continuous parent", key="slopes")
        if "variances" in given and family is FullGaussian:
            raise declaration.error("give `covariances` instead", key="variances")
        for key in ("variances", "covariances", "slopes"):
            if key in given and "means" not in given:
                raise declaration.error(f"`{key}` cannot be given without `means`", key=key)
        dim = family.given_dim(declaration)
        family(declaration).limit_size(dim)
        arrays = family.given_arrays(declaration)
        if arrays and family is FullGaussian and not declaration.covariate_dim:
            arrays["slopes"] = np.zeros((declaration.rows, dim, 0))
        gaussian = family(declaration, **arrays)
        gaussian.check()
        return gaussian
