"""The Kalman filter and smoother in two forms, and the collapsing filter and smoother of switching models.

Read `systems.pxi` first: it has one frame's algebra in square-root form, which `square_root_form.pxi` and
`switching.pxi` drive through time. `covariance_form.pxi` is a faster way for models that it can do without losing digits.
"""

cimport cython
from libc.math cimport exp, fabs, fmax, isnan, log, log1p, sqrt
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy

include "dbnav/simd/vectors.pxi"
include "dbnav/engine/gaussian/matrices.pxi"
include "dbnav/engine/gaussian/roots.pxi"
include "dbnav/engine/gaussian/systems.pxi"
include "dbnav/engine/gaussian/results.pxi"
include "dbnav/engine/gaussian/twins.pxi"
include "dbnav/engine/gaussian/square_root_form.pxi"
include "dbnav/engine/gaussian/covariance_form.pxi"
include "dbnav/engine/gaussian/switching.pxi"
