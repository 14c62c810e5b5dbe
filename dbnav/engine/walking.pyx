"""The frame loop of sampling. It knows no distribution and no expression.

Draws for the same states of a node's discrete parents are independent and alike, so they can be made in advance, many at
a time. A draw is a matrix that turns (1, continuous parents) into the node's value, or into a score for each state.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

import numpy as np

cdef enum:
    LARGEST_STOCK = 1 << 16  # in numbers
    ALL_STOCKS = 1 << 21
    BOOKKEEPING = 32  # what a stock costs beside its numbers


@cython.final
cdef class Stock:
    """The draws next:end of `draws` are unused."""
    cdef const double[:, :, ::1] draws
    cdef Py_ssize_t next, end, size, wanted


@cython.final
cdef class Drawer:
    """Fills one node's columns of the (frames, sequences, columns) values, from `column` on."""
    cdef Py_ssize_t column, height, held
    cdef const Py_ssize_t[:, ::1] parents, covariates
    cdef object supply
    cdef bint chooses, certain, stocked
    cdef dict stocks
    cdef int[::1] key

    def __init__(self, column, height, parents, covariates, supply, chooses, certain, stocked):
        """`parents` and `covariates` list (column, lag). `supply(frame, sequences)` gives a (height, 1 + covariates)
        draw for each of the sequences. If it `chooses`, the value is the number of the highest result.

        A `certain` draw can be used again and again. One that is not `stocked` suits only the frame that it is made for.
        """
        self.column, self.height, self.supply, self.chooses = column, height, supply, chooses
        self.parents, self.covariates = (np.array(each, np.intp).reshape(-1, 2) for each in (parents, covariates))
        self.certain, self.stocked, self.stocks, self.key = certain, stocked, {}, np.zeros(len(parents) + 1, np.intc)

    cdef draw(self, double[:, :, ::1] values, Py_ssize_t frame, const Py_ssize_t* running, Py_ssize_t count):
        cdef list own = [], short = []
        cdef Stock stock
        cdef Py_ssize_t n, k, last = self.parents.shape[0]
        if self.held > ALL_STOCKS:
            self.stocks, self.held = {}, 0
        for n in range(count):
            for k in range(last):
                self.key[k] = <int> values[frame - self.parents[k, 1], running[n], self.parents[k, 0]]
            self.key[last] = 0 if self.stocked else running[n]
            key = (<char*> &self.key[0])[:(last + 1) * sizeof(int)]
            stock = self.stocks.get(key)
            if stock is None:
                self.stocks[key] = stock = Stock.__new__(Stock)
            if not (self.certain and stock.wanted):
                stock.wanted += 1
                if stock.next + stock.wanted == stock.end + 1:
                    short.append((stock, running[n]))
            own.append(stock)
        if short:
            self.restock(frame, short)
        for n in range(count):
            stock = own[n]
            self.apply(&stock.draws[stock.next, 0, 0], values, frame, running[n])
            stock.next, stock.wanted = stock.next + (not self.certain), 0

    cdef restock(self, Py_ssize_t frame, list short):
        """Each stock gets four times what it last had. One call of `supply` serves them all."""
        cdef Py_ssize_t start = 0, numbers = self.height * (1 + self.covariates.shape[0])
        cdef const double[:, :, ::1] draws
        cdef Stock stock
        for stock, _ in short:
            stock.size = min(max(4 * stock.size, 8), LARGEST_STOCK // numbers) if self.stocked and not self.certain else 1
            stock.size = max(stock.size, stock.wanted)
        sequences = np.array([sequence for _, sequence in short]).repeat([stock.size for stock, _ in short])
        draws = self.supply(frame, sequences)
        if (draws.shape[0], draws.shape[1] * draws.shape[2]) != (len(sequences), numbers):
            raise ValueError("the draws do not fit the node")
        for stock, _ in short:
            stock.draws, stock.next, stock.end = draws, start, start + stock.size
            start += stock.size
        self.held += start * numbers + BOOKKEEPING * len(short)

    cdef inline void apply(self, const double* draw, double[:, :, ::1] values, Py_ssize_t frame, Py_ssize_t sequence) noexcept:
        cdef Py_ssize_t row, k, width = 1 + self.covariates.shape[0]
        cdef double result, best = 0
        for row in range(self.height):
            result = draw[row * width]
            for k in range(width - 1):
                if draw[row * width + k + 1]:
                    result += draw[row * width + k + 1] * values[frame - self.covariates[k, 1], sequence, self.covariates[k, 0]]
            if not self.chooses:
                values[frame, sequence, self.column + row] = result
            elif row == 0 or result > best:
                best, values[frame, sequence, self.column] = result, row


def walk(list drawers, double[:, :, ::1] values, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t[::1] lengths):
    """Run the drawers in turn on the frames start:stop of each sequence that is not over.

    A sequence is over, and its length is set, at the first frame whose last column is not zero.
    """
    cdef Py_ssize_t[::1] running = np.flatnonzero(np.asarray(lengths) > start)
    cdef Py_ssize_t frame, n, left, count = running.shape[0], last = values.shape[2] - 1
    cdef Drawer drawer
    for frame in range(start, stop):
        if not count:
            return
        PyErr_CheckSignals()
        for drawer in drawers:
            drawer.draw(values, frame, &running[0], count)
        left = 0
        for n in range(count):
            if values[frame, running[n], last]:
                lengths[running[n]] = frame + 1
            else:
                running[left] = running[n]
                left += 1
        count = left
