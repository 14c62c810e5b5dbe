"""Audio-visual synchrony of a talking face: the offset between sound and picture, and the paper's study."""

from dbnav.analysis.synchrony.offset import Offset
from dbnav.analysis.synchrony.study import Study, measure_offset, study_clip
from dbnav.analysis.synchrony.training_clips import learn_map

__all__ = ["Offset", "Study", "learn_map", "measure_offset", "study_clip"]
