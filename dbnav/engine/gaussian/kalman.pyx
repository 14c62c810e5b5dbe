"""The Kalman filter and smoother in square-root form, and the collapsing filter and smoother of switching models.

Read `systems.pxi` first: it has one frame's algebra. `exact.pxi` and `switching.pxi` drive it through time.
"""

cimport cython
from libc.math cimport exp, fabs, fmax, isnan, log, log1p, sqrt
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy

include "dbnav/simd/vectors.pxi"
include "dbnav/engine/gaussian/roots.pxi"
include "dbnav/engine/gaussian/systems.pxi"
include "dbnav/engine/gaussian/results.pxi"
include "dbnav/engine/gaussian/exact.pxi"
include "dbnav/engine/gaussian/switching.pxi"
