"""Conditional distributions, one file each. A package or a script adds its own: see `registry`."""

from dbnav.cpds.affine import Affine
from dbnav.cpds.categorical import Categorical
from dbnav.cpds.data import Data, Prior
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.registry import GROUP as GROUP
from dbnav.cpds.registry import declare as declare
from dbnav.cpds.registry import declare_all as declare_all
from dbnav.cpds.registry import forms as forms
from dbnav.cpds.registry import kinds as kinds
from dbnav.cpds.registry import register
from dbnav.cpds.registry import with_numbers as with_numbers
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

__all__ = ["Affine", "Categorical", "Data", "Declaration", "Distribution", "Prior", "Setting", "register"]
