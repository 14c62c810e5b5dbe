from .alignment import word_times as word_times
from .prompting import load_for as load_for
from .training import fit_recordings as fit_recordings
