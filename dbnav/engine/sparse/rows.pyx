# cython: initializedcheck=False
"""The loops of the sparse frontier, over tables whose rows are joint states.

A row is a few 64-bit words, in which each variable has a field of bits. Probabilities are logarithms.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

cdef enum:
    BINS_PER_OCTAVE = 128
    BINS = 24 * BINS_PER_OCTAVE

cdef double NEGLIGIBLE = -50  # A term this far below the largest does not change a sum.


@cython.final
cdef class KeySet:
    """Numbers the distinct values that rows have in the bits of `mask`, in the order in which they first appear."""

    cdef const uint64_t[::1] mask
    cdef Py_ssize_t count, most
    cdef object storage
    cdef uint64_t[:, ::1] stored
    cdef int[::1] places  # open addressing: one more than a key's number, or 0

    def __init__(self, const uint64_t[::1] mask):
        cdef Py_ssize_t j, bits = 0
        for j in range(mask.shape[0]):
            bits += int(mask[j]).bit_count()
        self.mask, self.count, self.most, self.storage = mask, 0, 1 << min(bits, 30), None

    def __len__(self):
        return self.count

    @property
    def keys(self):
        """The distinct rows so far, with zeros outside the mask."""
        return self.storage[:self.count]

    def number(self, const uint64_t[:, ::1] rows):
        """The number of each row's key. New keys are added."""
        self.reserve(min(self.count + rows.shape[0], self.most))
        numbers = np.empty(rows.shape[0], dtype=np.intc)
        cdef int[::1] found = numbers
        cdef Py_ssize_t i, j, place
        with nogil:
            for i in range(rows.shape[0]):
                place = self.find(&rows[i, 0])
                if not self.places[place]:
                    for j in range(rows.shape[1]):
                        self.stored[self.count, j] = rows[i, j] & self.mask[j]
                    self.count += 1
                    self.places[place] = self.count
                found[i] = self.places[place] - 1
        return numbers

    cdef reserve(self, Py_ssize_t needed):
        cdef Py_ssize_t i, capacity = 16
        if self.storage is not None and needed <= self.stored.shape[0]:
            return
        while capacity < needed:
            capacity *= 2
        storage = np.empty((capacity, self.mask.shape[0]), dtype=np.uint64)
        if self.count:
            storage[:self.count] = self.keys
        self.stored = self.storage = storage
        self.places = np.zeros(2 * capacity, dtype=np.intc)
        for i in range(self.count):
            self.places[self.find(&self.stored[i, 0])] = i + 1

    cdef inline Py_ssize_t find(self, const uint64_t* row) noexcept nogil:
        """The place that holds the row's key, or where it belongs."""
        cdef Py_ssize_t j, place, words = self.mask.shape[0], last = self.places.shape[0] - 1
        cdef uint64_t code = 0, difference
        for j in range(words):
            code ^= row[j] & self.mask[j]
            code = (code ^ (code >> 29)) * 0x9E3779B97F4A7C15ULL
        place = (code >> 32) & last
        while self.places[place]:
            difference = 0
            for j in range(words):
                difference |= self.stored[self.places[place] - 1, j] ^ (row[j] & self.mask[j])
            if not difference:
                break
            place = (place + 1) & last
        return place


cdef class Outcomes:
    """For each key: the states that a variable can take, with their probabilities. A key starts with none."""

    cdef readonly Py_ssize_t size
    cdef Py_ssize_t[::1] starts, stops
    cdef double[::1] peaks, logs
    cdef int[::1] states

    def __init__(self):
        self.starts, self.stops = np.zeros(16, dtype=np.intp), np.zeros(16, dtype=np.intp)
        self.peaks, self.logs, self.states = np.zeros(16), np.zeros(16), np.zeros(16, dtype=np.intc)

    def make_room(self, Py_ssize_t keys):
        """Let there be at least so many keys."""
        if keys > self.starts.shape[0]:
            self.starts, self.stops = _longer(self.starts, keys), _longer(self.stops, keys)
            self.peaks = _longer(self.peaks, keys)

    def set_certain(self, const Py_ssize_t[:] keys, const Py_ssize_t[:] states):
        """Give each key its one state."""
        cdef Py_ssize_t i
        self.reserve(keys.shape[0])
        for i in range(keys.shape[0]):
            self.starts[keys[i]], self.stops[keys[i]], self.peaks[keys[i]] = self.size, self.size + 1, 0
            self.states[self.size], self.logs[self.size] = states[i], 0
            self.size += 1

    def set_drawn(self, const Py_ssize_t[:] keys, const double[:, :] logs):
        """Give each key the states that are possible in its row of `logs`."""
        cdef Py_ssize_t i, state
        cdef double peak
        for i in range(keys.shape[0]):
            self.reserve(logs.shape[1])
            self.starts[keys[i]], peak = self.size, -INFINITY
            for state in range(logs.shape[1]):
                if logs[i, state] > -INFINITY:
                    self.states[self.size], self.logs[self.size] = state, logs[i, state]
                    self.size += 1
                    peak = max(peak, logs[i, state])
            self.stops[keys[i]], self.peaks[keys[i]] = self.size, peak

    cdef reserve(self, Py_ssize_t more):
        if self.size + more > self.logs.shape[0]:
            self.logs, self.states = _longer(self.logs, self.size + more), _longer(self.states, self.size + more)


cdef object _longer(view, Py_ssize_t needed):
    """The same numbers, and then zeros, in an array of twice the length that is needed."""
    old = np.asarray(view)
    new = np.zeros(2 * needed, dtype=old.dtype)
    new[:len(old)] = old
    return new


cdef inline Py_ssize_t bin_of(double gap) noexcept nogil:
    """Bins that widen with the gap from the best row: the exponent of 1 + gap, and the first bits of its mantissa."""
    cdef double shifted = 1 + gap
    cdef uint64_t bits
    memcpy(&bits, &shifted, 8)
    return min(<Py_ssize_t> (bits >> 45) - 1023 * BINS_PER_OCTAVE, BINS - 1)


@cython.final
cdef class Branching:
    """The successors of a table: each row, paired with each outcome of its key. They are made only on request.

    A successor ranks as its row does, times its outcome's probability. Its *gap* is how far it is behind the best.
    The methods return the words, logs and sources of those that they make, and the share of the whole
    probability that they drop. That share is 0 only if they drop none.
    """

    cdef readonly Py_ssize_t count
    cdef const uint64_t[:, ::1] words
    cdef const double[::1] logs, ranks
    cdef const int[::1] sources, keys
    cdef Outcomes outcomes
    cdef Py_ssize_t word, made
    cdef int shift
    cdef double top
    cdef tuple arrays
    cdef uint64_t[:, ::1] new_words
    cdef double[::1] new_logs
    cdef int[::1] new_sources

    def __init__(self, table, const double[::1] ranks, const int[::1] keys, Outcomes outcomes, field):
        """The outcomes' states go into `field`."""
        self.words, self.logs, self.sources = table
        self.ranks, self.keys, self.outcomes, self.word, self.shift = ranks, keys, outcomes, field.word, field.shift
        self.top = -INFINITY
        cdef Py_ssize_t i
        for i in range(keys.shape[0]):
            if outcomes.stops[keys[i]] > outcomes.starts[keys[i]]:
                self.count += outcomes.stops[keys[i]] - outcomes.starts[keys[i]]
                self.top = max(self.top, ranks[i] + outcomes.peaks[keys[i]])

    def best(self, Py_ssize_t width, double beam):
        """Make the `width` best successors, but none whose gap is more than `beam`."""
        cdef Py_ssize_t counts[BINS]
        cdef Py_ssize_t i, k, place, last = BINS, spare = width
        cdef double gap, kept = 0
        cdef Outcomes outcomes = self.outcomes
        if self.count <= width and beam == INFINITY:
            return self.all()
        self.start(min(self.count, width))
        with nogil:
            if self.count > width:  # The bins before `last` fit in the width, and so do `spare` of that one.
                self.histogram(beam, counts, NULL)
                last = 0
                while last < BINS and counts[last] <= spare:
                    spare -= counts[last]
                    last += 1
            for i in range(self.keys.shape[0]):
                gap = self.gap(i, outcomes.peaks[self.keys[i]])
                if gap > beam or bin_of(gap) > last:
                    continue
                for k in range(outcomes.starts[self.keys[i]], outcomes.stops[self.keys[i]]):
                    gap = self.gap(i, outcomes.logs[k])
                    if gap > beam:
                        continue
                    place = bin_of(gap)
                    if place > last or (place == last and spare == 0):
                        continue
                    if place == last:
                        spare -= 1
                    self.make(i, k, 0)
                    kept += term(-gap)
        return self.result(kept)

    def sample(self, Py_ssize_t width, uint64_t seed):
        """Make about `width` successors whose probabilities are right on average (Fearnhead and Clifford's resampling).

        Those above some probability are all made. The others are laid end to end and cut into strata of that
        probability. One is drawn from each stratum, and stands for it.
        """
        cdef Py_ssize_t counts[BINS]
        cdef double masses[BINS]
        cdef Py_ssize_t i, k, hits, last = 0, spare = width - 1
        cdef double gap, reached = 0, strata = 0, point, stratum, kept = 0
        cdef Outcomes outcomes = self.outcomes
        if self.count <= width or width < 4:
            return self.best(width, INFINITY)
        self.histogram(INFINITY, counts, masses)
        for k in range(BINS - 1, 0, -1):
            masses[k - 1] += masses[k]
        # A bin is made whole if its successors are likelier than a stratum would be, were it and all later bins drawn.
        while last < BINS - 1 and counts[last] < spare:
            if (masses[last] - masses[last + 1]) * spare < masses[last] * counts[last]:
                break
            spare -= counts[last]
            last += 1
        if masses[last] < 1e-12:  # Nothing that is left could be drawn often enough to matter.
            return self.best(width, INFINITY)
        stratum, point = masses[last] / spare, uniform(&seed)
        self.start(width)
        with nogil:
            for i in range(self.keys.shape[0]):
                for k in range(outcomes.starts[self.keys[i]], outcomes.stops[self.keys[i]]):
                    gap = self.gap(i, outcomes.logs[k])
                    if bin_of(gap) < last:
                        self.make(i, k, 0)
                        kept += term(-gap)
                        continue
                    reached, hits = reached + term(-gap) / stratum, 0
                    while point < reached:
                        hits, strata = hits + 1, strata + 1
                        point = strata + uniform(&seed)
                    if hits and self.made < width:
                        self.make(i, k, log(hits * stratum) + gap)
                        kept += term(-gap)
        return self.result(kept)

    def winners(self, const int[::1] groups, Py_ssize_t group_count, Py_ssize_t size):
        """Make only the likeliest successor of each group of rows in each of the `size` states. Nothing is dropped."""
        cdef double[:, ::1] best = np.full((group_count, size), -INFINITY)
        cdef Py_ssize_t[:, :, ::1] chosen = np.empty((group_count, size, 2), dtype=np.intp)
        cdef const double* logs = &self.outcomes.logs[0]
        cdef const int* states = &self.outcomes.states[0]
        cdef double* own
        cdef double start
        cdef Py_ssize_t i, k
        self.start(group_count * size)
        with nogil:
            for i in range(self.keys.shape[0]):
                own, start = &best[groups[i], 0], self.logs[i]
                for k in range(self.outcomes.starts[self.keys[i]], self.outcomes.stops[self.keys[i]]):
                    if start + logs[k] > own[states[k]]:
                        own[states[k]] = start + logs[k]
                        chosen[groups[i], states[k], 0], chosen[groups[i], states[k], 1] = i, k
            for i in range(group_count):
                for k in range(size):
                    if best[i, k] > -INFINITY:
                        self.make(chosen[i, k, 0], chosen[i, k, 1], 0)
        return (*[each[:self.made] for each in self.arrays], 0.0)

    cdef tuple all(self):
        cdef Py_ssize_t i, k
        self.start(self.count)
        with nogil:
            for i in range(self.keys.shape[0]):
                for k in range(self.outcomes.starts[self.keys[i]], self.outcomes.stops[self.keys[i]]):
                    self.make(i, k, 0)
        return (*self.arrays, 0.0)

    cdef inline double gap(self, Py_ssize_t row, double outcome) noexcept nogil:
        return self.top - (self.ranks[row] + outcome)

    cdef void histogram(self, double beam, Py_ssize_t* counts, double* masses) noexcept nogil:
        """For each bin, the number of successors within the beam and, unless `masses` is NULL, their probability."""
        cdef Py_ssize_t i, k
        cdef double gap
        memset(counts, 0, BINS * sizeof(Py_ssize_t))
        if masses:
            memset(masses, 0, BINS * sizeof(double))
        for i in range(self.keys.shape[0]):
            if self.gap(i, self.outcomes.peaks[self.keys[i]]) <= beam:
                for k in range(self.outcomes.starts[self.keys[i]], self.outcomes.stops[self.keys[i]]):
                    gap = self.gap(i, self.outcomes.logs[k])
                    if gap <= beam:
                        counts[bin_of(gap)] += 1
                        if masses:
                            masses[bin_of(gap)] += term(-gap)

    cdef start(self, Py_ssize_t room):
        self.arrays = np.empty((room, self.words.shape[1]), dtype=np.uint64), np.empty(room), np.empty(room, np.intc)
        self.new_words, self.new_logs, self.new_sources = self.arrays
        self.made = 0

    cdef inline void make(self, Py_ssize_t row, Py_ssize_t outcome, double log_factor) noexcept nogil:
        cdef Py_ssize_t j, made = self.made
        for j in range(self.words.shape[1]):
            self.new_words[made, j] = self.words[row, j]
        self.new_words[made, self.word] |= <uint64_t> self.outcomes.states[outcome] << self.shift
        self.new_logs[made] = self.logs[row] + self.outcomes.logs[outcome] + log_factor
        self.new_sources[made] = self.sources[row]
        self.made = made + 1

    cdef tuple result(self, double kept):
        """A key's outcomes sum to 1, so the whole probability is that of the rows."""
        cdef Py_ssize_t i
        cdef double whole = 0
        if self.made == self.count:
            return (*self.arrays, 0.0)
        for i in range(self.keys.shape[0]):
            whole += term(-self.gap(i, 0))
        words, logs, sources = [each[:self.made].copy() for each in self.arrays]
        return words, logs, sources, min(max(1 - kept / whole, 1e-16), 1 - 1e-15)


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """The next number in [0, 1) of the generator SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return ((bits ^ (bits >> 31)) >> 11) / 9007199254740992.0


cdef inline double term(double relative) noexcept nogil:
    """A term of a sum, from its logarithm relative to the largest."""
    return exp(relative) if relative > NEGLIGIBLE else 0


def merge(const int[::1] targets, const double[::1] logs, Py_ssize_t count, bint maximise):
    """For each of `count` targets: the sum or the maximum of its rows, and its best row."""
    merged, best_rows = np.full(count, -INFINITY), np.zeros(count, dtype=np.intc)
    cdef double[::1] found = merged
    cdef int[::1] best = best_rows
    cdef Py_ssize_t i
    with nogil:
        for i in range(targets.shape[0]):
            if logs[i] > found[targets[i]]:
                found[targets[i]], best[targets[i]] = logs[i], i
    if maximise or count == targets.shape[0]:
        return merged, best_rows
    cdef double[::1] others = np.zeros(count)
    with nogil:
        for i in range(targets.shape[0]):
            if best[targets[i]] != i:
                others[targets[i]] += term(logs[i] - found[targets[i]])
        for i in range(count):
            if others[i]:
                found[i] += log(1 + others[i])
    return merged, best_rows


def flow_back(stage, const double[::1] posteriors, double least):
    """Share each target's posterior among its arcs, in proportion to what they brought it.

    Returns the arcs that get more than `least`, their posteriors, and the posteriors of the stage's sources.
    """
    cdef const int[::1] sources = stage.arcs.sources, targets = stage.targets
    cdef const double[::1] logs = stage.arcs.logs, merged = stage.merged
    if posteriors.shape[0] != merged.shape[0]:
        raise ValueError("the posteriors are not those of this stage's targets")
    arrays = np.empty(logs.shape[0], dtype=np.intp), np.empty(logs.shape[0]), np.zeros(stage.source_count)
    cdef Py_ssize_t[::1] arcs = arrays[0]
    cdef double[::1] shares = arrays[1], before = arrays[2]
    cdef Py_ssize_t i, count = 0
    cdef double share
    with nogil:
        for i in range(logs.shape[0]):
            if posteriors[targets[i]] > least:
                share = posteriors[targets[i]] * exp(logs[i] - merged[targets[i]])
                if share > least:
                    arcs[count], shares[count] = i, share
                    before[sources[i]] += share
                    count += 1
    return arrays[0][:count], arrays[1][:count].copy(), arrays[2]


def moved(const uint64_t[:, ::1] words, const Py_ssize_t[:, ::1] moves):
    """Rows that hold only the moved fields. A move is a field's word, shift and mask, and its new word and shift."""
    result = np.zeros((words.shape[0], words.shape[1]), dtype=np.uint64)
    cdef uint64_t[:, ::1] out = result
    cdef Py_ssize_t i, m
    with nogil:
        for m in range(moves.shape[0]):
            for i in range(words.shape[0]):
                out[i, moves[m, 3]] |= ((words[i, moves[m, 0]] >> moves[m, 1]) & <uint64_t> moves[m, 2]) << moves[m, 4]
    return result
