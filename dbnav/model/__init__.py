"""The Python API: `Model`, and the functions that make, edit and compare models. Users import them from `dbnav`."""

from dbnav.model.loading import load as load
from dbnav.model.model import Model as Model
from dbnav.model.model import score_models as score_models
