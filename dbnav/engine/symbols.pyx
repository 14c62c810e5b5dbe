"""Loops over frames that would be slow in Python, most of them for discrete nodes. They check their indices."""

from libc.string cimport memcpy

import numpy as np


def as_values(const long long[:] states, Py_ssize_t size):
    """Whole numbers as the (frames, 1) values of `Evidence`; or None if one of them is not from 0 to size - 1."""
    result = np.empty((states.shape[0], 1))
    cdef double[:, ::1] values = result
    cdef Py_ssize_t t
    cdef bint outside = False
    with nogil:
        for t in range(states.shape[0]):
            values[t, 0] = states[t]
            outside |= <size_t> states[t] >= <size_t> size
    return None if outside else result


def as_bytes(const long long[::1] states, Py_ssize_t size):
    """The same as bytes, for a `size` of at most 256."""
    result = np.empty((states.shape[0], 1), dtype=np.uint8)
    cdef unsigned char[:, ::1] values = result
    cdef const long long* given = &states[0]
    cdef unsigned char* out = &values[0, 0]
    cdef unsigned long long signs = 0, highest = size - 1
    cdef Py_ssize_t t, count = states.shape[0]
    with nogil:
        for t in range(count):
            out[t] = <unsigned char> given[t]
            signs |= <unsigned long long> given[t] | (highest - <unsigned long long> given[t])
    return None if signs >> 63 else result


def are_states(const double[:] values, Py_ssize_t size):
    """Whether each value is NaN or a whole number from 0 to size - 1."""
    cdef Py_ssize_t t
    for t in range(values.shape[0]):
        if values[t] == values[t] and not (0 <= values[t] < size and values[t] == <Py_ssize_t> values[t]):
            return False
    return True


def has_gaps(const double[:, :] values):
    """Whether any value is NaN."""
    cdef Py_ssize_t t, d
    for t in range(values.shape[0]):
        for d in range(values.shape[1]):
            if values[t, d] != values[t, d]:
                return True
    return False


ctypedef fused Stored:
    double
    unsigned char


def pack(int[::1] codes, const Stored[:, ::1] values, int base):
    """Append a digit to each frame's code: its state, or base - 1 for a missing one."""
    cdef Py_ssize_t t, count = codes.shape[0]
    if values.shape[0] != count or values.shape[1] != 1:
        raise ValueError("the values do not fit the codes")
    cdef const Stored* states = &values[0, 0]
    cdef int* digits = &codes[0]
    cdef Stored highest = base - 1
    with nogil:
        for t in range(count):
            digits[t] = digits[t] * base + <int> (states[t] if states[t] < highest else highest)


def add_rows(double[:, ::1] scores, const double[:, ::1] table, const int[::1] codes, bint overwrite):
    """scores += table[codes], or with `overwrite`, scores = table[codes]."""
    cdef Py_ssize_t t, slot, slots = scores.shape[1]
    cdef const double* row
    cdef double* out
    check(scores, table, codes)
    with nogil:
        for t in range(codes.shape[0]):
            row, out = &table[codes[t], 0], &scores[t, 0]
            if overwrite and slots >= 8:
                memcpy(out, row, slots * sizeof(double))
            elif overwrite:
                for slot in range(slots):
                    out[slot] = row[slot]
            else:
                for slot in range(slots):
                    out[slot] += row[slot]


def count_rows(const double[:, ::1] posteriors, double[:, ::1] table, const int[::1] codes):
    """Add each frame's posteriors to the table's row for its code."""
    cdef Py_ssize_t t, slot, slots = posteriors.shape[1]
    cdef const double* shares
    cdef double* row
    check(posteriors, table, codes)
    with nogil:
        for t in range(codes.shape[0]):
            row, shares = &table[codes[t], 0], &posteriors[t, 0]
            for slot in range(slots):
                row[slot] += shares[slot]


cdef check(const double[:, ::1] frames, const double[:, ::1] table, const int[::1] codes):
    cdef Py_ssize_t t
    cdef unsigned int outside = 0, rows = table.shape[0]
    for t in range(codes.shape[0]):
        outside |= <unsigned int> codes[t] >= rows
    if outside or frames.shape[0] != codes.shape[0] or frames.shape[1] != table.shape[1]:
        raise ValueError("the table does not fit the frames")


def look_up(const Py_ssize_t[::1] values, const int[:] numbers, Py_ssize_t[::1] out):
    """out = values[numbers], with no temporary array. A number that is out of range counts as 0."""
    cdef Py_ssize_t t
    cdef unsigned int size = values.shape[0]
    if numbers.shape[0] != out.shape[0] or not size:
        raise ValueError("the arrays do not fit together")
    with nogil:
        for t in range(out.shape[0]):
            out[t] = values[numbers[t] if <unsigned int> numbers[t] < size else 0]
