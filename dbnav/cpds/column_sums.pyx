"""The one pass over all the training data that a flat start needs."""

import numpy as np

cdef enum:
    WIDTH = 32  # narrow frames are taken several at a time, as one row of about this many numbers
    BLOCK = 1024  # rows whose sums are added up apart, which keeps rounding small


def sums_about(const double[:, ::1] values, centre):
    """(3, dim): for each column, how many values are present, and their sums of x - centre and of its square."""
    cdef Py_ssize_t dim = values.shape[1], together = WIDTH // dim + 1, width = together * dim
    cdef Py_ssize_t k, d, start = 0, size = values.shape[0] * dim
    cdef const double[::1] centres = np.tile(np.reshape(centre, dim), together).astype(float)
    totals, block = np.zeros((2, 3, width))
    cdef double[:, ::1] sums = block
    cdef const double* row
    cdef double difference
    while start < size:
        with nogil:
            for k in range(BLOCK):
                row = &values[0, 0] + start
                for d in range(min(width, size - start)):
                    difference = row[d] - centres[d]
                    sums[0, d] += 1.0 if difference == difference else 0.0
                    difference = difference if difference == difference else 0.0
                    sums[1, d] += difference
                    sums[2, d] += difference * difference
                start = min(start + width, size)
        totals += block
        block.fill(0)
    return totals.reshape(3, together, dim).sum(axis=1)
