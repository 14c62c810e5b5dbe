"""Matrix products of logarithms, which BLAS does not have. They are exact over the whole range of probabilities."""

from libc.math cimport exp, log

include "dbnav/simd/vectors.pxi"

cdef enum:
    BLOCK = 32  # rows of the result that share one pass over the right-hand matrix


def product(const double[:, :, :] left, const double[:, :, ::1] right, bint maximise):
    """out[s, i, j] = log of the sum over k of exp(left[s, i, k] + right[s, k, j]), or with `maximise` of its top term."""
    if left.shape[0] != right.shape[0] or left.shape[2] != right.shape[1]:
        raise ValueError("the matrices do not fit together")
    cdef Py_ssize_t rows = left.shape[1], inner = left.shape[2], columns = right.shape[2]
    result = np.full((left.shape[0], rows, columns), -INFINITY)
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] sums = np.empty((BLOCK, columns))
    cdef Py_ssize_t s, block, first, end, i, j, k, spent = 0
    with nogil:
        for s in range(left.shape[0]):
            for block in range((rows + BLOCK - 1) // BLOCK):
                first, end = block * BLOCK, min(rows, (block + 1) * BLOCK)
                spend(&spent, (end - first) * inner * columns)
                for k in range(inner):
                    for i in range(first, end):
                        raise_to(&out[s, i, 0], left[s, i, k], &right[s, k, 0], columns)
                if maximise:
                    continue
                memset(&sums[0, 0], 0, (end - first) * columns * sizeof(double))
                for k in range(inner):
                    for i in range(first, end):
                        add_shares(&sums[i - first, 0], &out[s, i, 0], left[s, i, k], &right[s, k, 0], columns)
                for i in range(first, end):
                    for j in range(columns):
                        out[s, i, j] += log(sums[i - first, j])
    return result


cdef inline void raise_to(double* top, double value, const double* row, Py_ssize_t count) noexcept nogil:
    """top = max(top, value + row)"""
    cdef Py_ssize_t j
    if value == -INFINITY:
        return
    for j in range(count // LANES):
        (<vec*> top)[j] = larger((<const vec*> row)[j] + value, (<vec*> top)[j])
    for j in range(count - count % LANES, count):
        top[j] = max(top[j], row[j] + value)


cdef inline void add_shares(
    double* sums, const double* top, double value, const double* row, Py_ssize_t count
) noexcept nogil:
    """sums += exp(value + row - top). A share under exp(-50) is past the last digit of a sum that is at least 1."""
    cdef Py_ssize_t j
    cdef vec gap
    if value == -INFINITY:
        return
    for j in range(count // LANES):
        gap = (<const vec*> row)[j] + value - (<const vec*> top)[j]
        if any_greater(gap, splat(-50.0)):
            (<vec*> sums)[j] = (<vec*> sums)[j] + fraction(gap)
    for j in range(count - count % LANES, count):
        if row[j] + value - top[j] > -50.0:
            sums[j] += exp(row[j] + value - top[j])
