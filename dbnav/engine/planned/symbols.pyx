"""Loops over the frames of discrete nodes. They check their indices, and release the GIL."""


def pack(int[::1] codes, const double[:, ::1] values, int size):
    """Append a digit in base size + 1 to each frame's code: its state, or `size` for a missing one."""
    cdef Py_ssize_t t
    if values.shape[0] != codes.shape[0] or values.shape[1] != 1:
        raise ValueError("the values do not fit the codes")
    cdef const double* states = &values[0, 0]
    cdef int* digits = &codes[0]
    cdef double missing = size
    with nogil:
        for t in range(codes.shape[0]):
            digits[t] = digits[t] * (size + 1) + <int> (states[t] if states[t] < missing else missing)


def add_rows(double[:, ::1] scores, const double[:, ::1] table, const int[::1] codes, bint overwrite):
    """scores += table[codes], or with `overwrite`, scores = table[codes]."""
    cdef Py_ssize_t t, slot, slots = scores.shape[1]
    cdef const double* row
    cdef double* out
    check(scores, table, codes)
    with nogil:
        for t in range(codes.shape[0]):
            row, out = &table[codes[t], 0], &scores[t, 0]
            for slot in range(slots):
                out[slot] = row[slot] if overwrite else out[slot] + row[slot]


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
