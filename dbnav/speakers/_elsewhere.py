"""The names that `dbnav.speakers` offers from other packages."""

from dbnav.recordings.alignment import word_times as word_times
from dbnav.recordings.prompting import load_for as load_for
from dbnav.recordings.training import fit_recordings as fit_recordings
from dbnav.support.cluster import dask_cluster as dask_cluster
