"""The inner loop of structure search: how well a table fits with each possible further parent."""

cimport cython
from libc.math cimport INFINITY, lgamma, log
from libc.string cimport memset

import numpy as np

cdef enum:
    MOST_CELLS = 1 << 20  # a larger table is never worth its parameters
    LISTED_COUNTS = 4096
    TOGETHER = 4  # candidates are counted in one pass over the frames

cdef double[::1] LISTED = np.arange(LISTED_COUNTS) * np.log(np.arange(LISTED_COUNTS).clip(min=1))


@cython.final
cdef class TableScorer:
    """Scores the table of one column, with others as its parents. Frame t counts as repeats[t] * unit frames.

    If `imagined` is above 0, the score is BDeu with so many imagined frames. Otherwise it is the log-likelihood less
    `penalty` for each free parameter.
    """
    cdef const int[:, ::1] columns
    cdef const int[::1] sizes, repeats
    cdef Py_ssize_t child, states, frames, widest
    cdef double unit, penalty, imagined
    cdef double most_gain  # of any table over one without parents

    def __init__(self, columns, sizes, Py_ssize_t child, repeats, double unit, double penalty, double imagined):
        if columns.shape != (len(sizes), len(repeats)):
            raise ValueError("the columns, their sizes and the repeats do not fit together")
        self.columns, self.sizes, self.repeats, self.child = columns, sizes, repeats, child
        self.states, self.frames, self.widest = sizes[child], len(repeats), sizes.max()
        self.unit, self.penalty, self.imagined = unit, penalty, imagined
        self.most_gain = unit * repeats.sum() * log(self.states)

    def with_each(self, parents, const Py_ssize_t[::1] candidates):
        """The score with the parents and each candidate in turn; -inf where the table is too large to be of use."""
        scores, size = np.empty(candidates.shape[0]), <object> self.states
        cdef double[::1] found = scores
        cdef Py_ssize_t parent
        found[:] = -INFINITY
        for parent in parents:
            size *= self.sizes[parent]
        if size > MOST_CELLS or not self.frames:
            return scores
        cdef Py_ssize_t base = size, room = min(MOST_CELLS, base * self.widest), k, count = 0
        cdef int[::1] cells = self.cells_of(parents), counts = np.empty(TOGETHER * room, np.intc)
        cdef Py_ssize_t waiting[TOGETHER]
        with nogil:
            for k in range(candidates.shape[0]):
                if self.may_gain(base * self.sizes[candidates[k]]):
                    waiting[count] = k
                    count += 1
                if count == TOGETHER or k == candidates.shape[0] - 1:
                    self.score_together(&cells[0], base, &candidates[0], waiting, count, &counts[0], room, &found[0])
                    count = 0
        return scores

    cdef cells_of(self, parents):
        """Each frame's cell in the table with these parents."""
        found = np.zeros(self.frames, np.intc)
        cdef int[::1] cells = found
        cdef Py_ssize_t variable, t
        cdef const int* column
        cdef int* out = &cells[0]
        cdef int size
        for variable in (*parents, self.child):
            column, size = &self.columns[variable, 0], self.sizes[variable]
            for t in range(self.frames):
                out[t] = out[t] * size + column[t]
        return found

    cdef inline bint may_gain(self, Py_ssize_t cells) noexcept nogil:
        if cells > MOST_CELLS:
            return False
        return self.imagined > 0 or self.penalty * (cells // self.states - 1) * (self.states - 1) <= self.most_gain

    cdef void score_together(
        self, const int* cells, Py_ssize_t base, const Py_ssize_t* candidates, const Py_ssize_t* chosen, Py_ssize_t count,
        int* counts, Py_ssize_t room, double* scores,
    ) noexcept nogil:
        """Count and score some candidates. Increments of different tables do not have to wait for each other."""
        cdef const int* columns[TOGETHER]
        cdef const int* repeats = &self.repeats[0]
        cdef Py_ssize_t k, t, rows
        cdef int* own
        cdef int amount
        for k in range(count):
            columns[k] = &self.columns[candidates[chosen[k]], 0]
            memset(counts + k * room, 0, base * self.sizes[candidates[chosen[k]]] * sizeof(int))
        if count == TOGETHER:
            for t in range(self.frames):
                own, amount = counts + cells[t], repeats[t]
                for k in range(TOGETHER):
                    own[k * room + columns[k][t] * base] += amount
        else:
            for k in range(count):
                for t in range(self.frames):
                    counts[k * room + columns[k][t] * base + cells[t]] += repeats[t]
        for k in range(count):
            own, rows = counts + k * room, base // self.states * self.sizes[candidates[chosen[k]]]
            if self.imagined > 0:
                scores[chosen[k]] = self.marginal_likelihood(own, rows)
            else:
                scores[chosen[k]] = self.log_likelihood(own, rows) - self.penalty * rows * (self.states - 1)

    cdef double log_likelihood(self, const int* counts, Py_ssize_t rows) noexcept nogil:
        """The sum of count * log(count / its row's total)."""
        cdef double result = 0, own
        cdef Py_ssize_t row, state, total
        for row in range(rows):
            total, own = 0, 0
            for state in range(self.states):
                total += counts[row * self.states + state]
                own += x_log_x(counts[row * self.states + state])
            result += own - x_log_x(total)
        return self.unit * result

    cdef double marginal_likelihood(self, const int* counts, Py_ssize_t rows) noexcept nogil:
        """The log-probability of the counts, with a Dirichlet prior that spreads the imagined frames evenly."""
        cdef double per_row = self.imagined / rows, per_cell = per_row / self.states
        cdef double of_row = lgamma(per_row), of_cell = lgamma(per_cell), result = 0, total, count
        cdef Py_ssize_t row, state
        for row in range(rows):
            total = 0
            for state in range(self.states):
                count = self.unit * counts[row * self.states + state]
                if count > 0:
                    total += count
                    result += lgamma(per_cell + count) - of_cell
            if total > 0:
                result += of_row - lgamma(per_row + total)
        return result


cdef inline double x_log_x(Py_ssize_t count) noexcept nogil:
    return LISTED[count] if count < LISTED_COUNTS else count * log(count)
