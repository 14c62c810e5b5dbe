"""The inference kernels. Each lane of a vector is one job: a sequence under one set of parameters.

reference.py does the same work in a page of NumPy, so read that first. Then read the files below in order.
"""

cimport cython

from libc.string cimport memset

include "dbnav/simd/vectors.pxi"
include "dbnav/engine/planned/wide.pxi"  # numbers that cannot underflow
include "dbnav/engine/planned/program.pxi"  # a plan as C arrays
include "dbnav/engine/planned/sums.pxi"  # the sum over one state's arcs
include "dbnav/engine/planned/stages.pxi"  # the forward and backward recursions through one step
include "dbnav/engine/planned/lanes.pxi"  # between the caller's arrays and the lanes
include "dbnav/engine/planned/frontier.pxi"  # what the next two share: the frontier between frames, beams and paths
include "dbnav/engine/planned/exact.pxi"  # through time, exactly
include "dbnav/engine/planned/viterbi.pxi"  # the best path
include "dbnav/engine/planned/factored.pxi"  # through time, cluster by cluster
