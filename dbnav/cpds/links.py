"""Distributions whose numbers follow from others'."""

from collections.abc import Mapping

from dbnav.cpds.distribution import Distribution


def linked(parameters: Mapping[str, Distribution]) -> dict[str, Distribution]:
    return dict(parameters)
