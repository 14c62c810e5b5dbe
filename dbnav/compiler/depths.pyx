"""Breadth-first search through the layers of a step."""

import numpy as np


def frames_to_reach(const Py_ssize_t[::1] starts, const Py_ssize_t[::1] targets, Py_ssize_t states, Py_ssize_t found):
    """For each state of the frontier, the fewest frames that lead to it from one of the first `found`; or -1.

    Node n has arcs to targets[starts[n]:starts[n + 1]]. The first `states` nodes are the frontier, and the others lie
    inside the step.
    """
    cdef Py_ssize_t nodes = starts.shape[0] - 1, first = 0, end = found, height, node, arc, depth
    result = np.full(nodes, -1, dtype=np.intp)
    cdef Py_ssize_t[::1] depths = result, queue = np.arange(states), stack = np.empty(nodes + 1, dtype=np.intp)
    result[:found] = 0
    while first < end:
        stack[0], height, depth = queue[first], 1, depths[queue[first]] + 1
        first += 1
        while height:
            height -= 1
            node = stack[height]
            for arc in range(starts[node], starts[node + 1]):
                if depths[targets[arc]] >= 0:
                    continue
                depths[targets[arc]] = depth
                if targets[arc] < states:
                    queue[end] = targets[arc]
                    end += 1
                else:
                    stack[height] = targets[arc]
                    height += 1
    return result[:states]
