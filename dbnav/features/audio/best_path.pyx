"""The cheapest way through a few candidates a frame, for the pitch and formant trackers."""

import numpy as np

from dbnav.support.parallel import stop_if_asked

from libc.math cimport INFINITY, fabs, isnan

cdef enum:
    FRAMES_UNINTERRUPTED = 65536


def best_path(const double[:, ::1] costs, const double[:, :, ::1] positions, double gap_cost):
    """The candidate of each frame on the path of least cost (Viterbi), as (frames,) indices.

    A path pays `costs` (frames, candidates) for each candidate that it visits; infinity rules one out. Each step also
    pays the L1 distance between `positions` (frames, candidates, dim). A NaN coordinate is an absent one: it costs
    `gap_cost` to appear or vanish, and nothing to stay absent.
    """
    cdef Py_ssize_t frames = costs.shape[0], count = costs.shape[1], dim = positions.shape[2]
    if frames == 0 or count == 0 or positions.shape[0] != frames or positions.shape[1] != count:
        raise ValueError("costs and positions must cover the same frames and candidates, at least one of each")
    path_array = np.empty(frames, np.intp)
    cdef Py_ssize_t[::1] path = path_array
    cdef int[:, ::1] came_from = np.zeros((frames, count), np.intc)
    cdef double[:, ::1] totals = np.array([costs[0], costs[0]])  # of the even and the odd frames
    cdef Py_ssize_t t, now, before, d
    cdef double best, total, here, there
    with nogil:
        for t in range(1, frames):
            if t % FRAMES_UNINTERRUPTED == 0:
                with gil:
                    stop_if_asked()
            for now in range(count):
                totals[t % 2, now] = costs[t, now]
                if costs[t, now] == INFINITY:
                    continue
                best = INFINITY
                for before in range(count):
                    total = totals[(t - 1) % 2, before]
                    if total >= best:
                        continue
                    for d in range(dim):
                        here, there = positions[t, now, d], positions[t - 1, before, d]
                        if not isnan(here - there):
                            total += fabs(here - there)
                        elif not (isnan(here) and isnan(there)):
                            total += gap_cost
                    if total < best:
                        best = total
                        came_from[t, now] = <int>before
                totals[t % 2, now] += best
    path[frames - 1] = np.argmin(totals[(frames - 1) % 2])
    for t in range(frames - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path_array
