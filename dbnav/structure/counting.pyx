"""The inner loop of structure search: how well a table fits with each possible further parent."""

from libc.math cimport INFINITY, lgamma, log
from libc.string cimport memset

import numpy as np

cdef enum:
    MOST_CELLS = 1 << 20  # a larger table is never worth its parameters


def table_scores(
    const int[::1] rows, Py_ssize_t row_count, const int[::1] child, Py_ssize_t states, const int[:, ::1] columns,
    const int[::1] sizes, const Py_ssize_t[::1] candidates, const double[::1] weights, double penalty, double imagined,
):
    """The score of the table of `child`, whose present parents give `rows`, with each candidate column added in turn.

    If `imagined` is above 0, that is the BDeu score with so many imagined frames. Otherwise it is the log-likelihood
    less `penalty` for each free parameter.
    """
    cdef Py_ssize_t frames = rows.shape[0], k, t, size
    if not frames == child.shape[0] == columns.shape[1] == weights.shape[0]:
        raise ValueError("the columns differ in length")
    scores = np.full(candidates.shape[0], -INFINITY)
    if row_count * states > MOST_CELLS or not frames:
        return scores
    cdef double[::1] found = scores
    cdef double[::1] counts = np.empty(min(MOST_CELLS, row_count * states * np.max(sizes)))
    cdef int[::1] cells = np.empty(frames, dtype=np.intc)
    cdef const int* column
    cdef int base_cells = row_count * states
    cdef double most_gain = np.sum(weights) * log(states)  # of any table over one without parents
    with nogil:
        for t in range(frames):
            cells[t] = rows[t] * states + child[t]
        for k in range(candidates.shape[0]):
            size, column = sizes[candidates[k]], &columns[candidates[k], 0]
            if size * base_cells > MOST_CELLS or (not imagined and penalty * (size * row_count - 1) * (states - 1) > most_gain):
                continue
            memset(&counts[0], 0, size * base_cells * sizeof(double))
            for t in range(frames):
                counts[column[t] * base_cells + cells[t]] += weights[t]
            if imagined > 0:
                found[k] = marginal_likelihood(&counts[0], size * row_count, states, imagined)
            else:
                found[k] = log_likelihood(&counts[0], size * row_count, states) - penalty * size * row_count * (states - 1)
    return scores


cdef double log_likelihood(const double* counts, Py_ssize_t rows, Py_ssize_t states) noexcept nogil:
    """The sum of count * log(count / its row's total)."""
    cdef double result = 0, total, count
    cdef Py_ssize_t row, state
    for row in range(rows):
        total = 0
        for state in range(states):
            count = counts[row * states + state]
            if count > 0:
                total += count
                result += count * log(count)
        if total > 0:
            result -= total * log(total)
    return result


cdef double marginal_likelihood(const double* counts, Py_ssize_t rows, Py_ssize_t states, double imagined) noexcept nogil:
    """The log-probability of the counts, with a Dirichlet prior that spreads `imagined` frames evenly over the table."""
    cdef double per_row = imagined / rows, per_cell = per_row / states
    cdef double of_row = lgamma(per_row), of_cell = lgamma(per_cell), result = 0, total, count
    cdef Py_ssize_t row, state
    for row in range(rows):
        total = 0
        for state in range(states):
            count = counts[row * states + state]
            if count > 0:
                total += count
                result += lgamma(per_cell + count) - of_cell
        if total > 0:
            result += of_row - lgamma(per_row + total)
    return result
