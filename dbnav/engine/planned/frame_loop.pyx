"""What an online filter does at every ordinary frame. It takes about a microsecond, so Python would double it."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN

import numpy as np

from dbnav.engine.impossible import MOST_RESOLVED
from dbnav.engine.interface import Belief

cdef object _ARRAY = np.ndarray, _FLOAT = np.dtype(float), _new_tuple = tuple.__new__
cdef tuple _NUMBERS = (float, int, np.float64, np.float32, np.int64), _LABELS = (str, int, np.str_, np.int64)
cdef double _MOST_RESOLVED = MOST_RESOLVED


@cython.final
cdef class Writer:
    """Writes one node's value into its (1, dim) array.

    A discrete node has `states`. A continuous one may have a `check`, which says whether the array is now valid.
    """
    cdef object name, states, check
    cdef double[::1] row
    cdef bint is_required
    cdef dict indices

    def __init__(self, name, array, states, check, bint is_required):
        self.name, self.row, self.states, self.check, self.is_required = name, array[0], states, check, is_required
        self.indices = {}

    cdef bint write(self, value) except -1:
        """Returns whether the value was an ordinary one. None is a missing value."""
        if value is None:
            self.row[:] = NAN
            return not self.is_required
        if self.states is not None:
            return self.write_state(value)
        return self.write_numbers(value) and (self.check is None or self.check())

    cdef bint write_state(self, value) except -1:
        if type(value) not in _LABELS:
            return False
        if value not in self.indices:
            index = self.states.index_of(value)
            if index < 0:
                return False
            self.indices[value] = index
        self.row[0] = self.indices[value]
        return True

    cdef bint write_numbers(self, value) except -1:
        cdef Py_ssize_t d
        if type(value) is _ARRAY:
            if value.dtype is not _FLOAT and value.dtype.kind not in "fi":
                return False
            return self.write_array(value if value.dtype is _FLOAT else value.astype(float))
        if type(value) is list and len(value) == self.row.shape[0]:
            for d in range(self.row.shape[0]):
                if type(value[d]) is not float:
                    return False
                self.row[d] = value[d]
            return True
        if type(value) not in _NUMBERS or self.row.shape[0] > 1 or (type(value) is int and abs(value) > 1e300):
            return False
        self.row[0] = value
        return True

    cdef bint write_array(self, floats) except -1:
        cdef Py_buffer view
        cdef Py_ssize_t d
        PyObject_GetBuffer(floats, &view, PyBUF_STRIDES)
        cdef bint fits = view.ndim == 1 and view.shape[0] == self.row.shape[0]
        for d in range(self.row.shape[0] if fits else 0):
            self.row[d] = (<const double*> (<const char*> view.buf + d * view.strides[0]))[0]
        PyBuffer_Release(&view)
        return fits


@cython.final
cdef class FrameLoop:
    """An `interface.Shortcut`. The `scorers` read what the `writers` write, and `filter_frame` reads their scores.

    The marginals are copied from `posteriors`, or else made by a call of it.
    """
    cdef list writers, scorers
    cdef object filter_frame, carry, posteriors
    cdef object in_carry  # the belief that the carry holds, if any

    def __init__(self, list writers, list scorers, filter_frame, carry, posteriors):
        self.writers, self.scorers, self.filter_frame, self.carry = writers, scorers, filter_frame, carry
        self.posteriors = posteriors

    def advance(self, belief, dict frame):
        cdef Writer writer
        cdef Py_ssize_t present = 0
        for writer in self.writers:
            present += writer.name in frame
            if not writer.write(frame.get(writer.name)):
                return None
        if present != len(frame):
            return None
        for score in self.scorers:
            score()
        frames = belief.frames
        if belief is not self.in_carry and frames:
            self.carry[:] = belief.numbers
        self.in_carry = None
        cdef double log_likelihood = self.filter_frame(frames)
        if not -_MOST_RESOLVED < log_likelihood < _MOST_RESOLVED:
            return None
        self.in_carry = _new_tuple(Belief, (frames + 1, log_likelihood, self.carry.copy()))  # twice as quick as a call
        if type(self.posteriors) is not dict:
            return self.in_carry, self.posteriors()
        return self.in_carry, {name: array.copy() for name, array in (<dict> self.posteriors).items()}
