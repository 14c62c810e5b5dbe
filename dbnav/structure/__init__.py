"""Learning a model's arrows from data."""

from dbnav.structure.learning import learn_structure, search_structure
from dbnav.structure.report import Structure

__all__ = ["Structure", "learn_structure", "search_structure"]
