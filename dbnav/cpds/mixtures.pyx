"""Scores and statistics of diagonal Gaussian mixtures.

Up to LANES rows are taken at a time, and their components lie side by side in vectors: first every row's first
component, then every row's second. BLOCK frames are worked on at once, so that each mean is loaded once for all of them.
Distances are taken from direct differences, which cannot cancel however far the means lie from the origin.
"""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS
from libc.string cimport memcmp

include "dbnav/simd/vectors.pxi"

cdef enum:
    BLOCK = 8

cdef struct Piece:  # an array that holds the frames start:end
    const double* data
    Py_ssize_t start, end


cdef inline vec* shifted(const vec* vectors, Py_ssize_t lanes) noexcept nogil:
    """The vector that starts at any lane of a run of vectors."""
    return <vec*> (lanes_of(vectors) + lanes)


cdef inline bint matters(const vec* weights) noexcept nogil:
    """Whether a block has a posterior that a double could still hold beside a visited row's sums."""
    cdef vec top = weights[0]
    cdef int i
    for i in range(1, BLOCK):
        top = larger(weights[i], top)
    return any_greater(top, splat(1e-20))


@cython.final
cdef class Mixtures:
    """Not to be shared between threads."""
    cdef const double[:, :, ::1] all_means
    cdef const double[:, :, ::1] all_scales
    cdef const double[:, ::1] all_offsets
    cdef const Py_ssize_t[::1] bounds
    cdef const Py_ssize_t[:, ::1] rows
    cdef Py_ssize_t components, dim, total, spent
    cdef double[:, ::1] out
    cdef tuple values
    cdef bytearray piece_memory
    cdef const Piece* piece
    # What is packed now: `width` slots from `slot` on, for the sequences first..after, which are the frames start..end.
    cdef Py_ssize_t slot, width, vectors, first, after, start, end
    cdef Vectors memory
    cdef vec* means  # (vectors, dim)
    cdef vec* scales  # (vectors, dim): 1 / (2 variance)
    cdef vec* offsets  # (vectors): log weight + log normaliser
    cdef vec* sums  # (vectors, 3 dim + 1)
    cdef vec* terms  # (BLOCK, components), of which `vectors` are used: log weight + log density
    cdef vec* spare  # as large
    cdef const double* frames[BLOCK]
    cdef int missing[BLOCK]

    def __init__(self, means, scales, offsets, values, bounds, rows):
        """`values` are arrays of doubles that count as one. Its part bounds[i]:bounds[i + 1] has the rows rows[i]."""
        self.all_means, self.all_scales, self.all_offsets = means, scales, offsets
        self.values, self.bounds, self.rows = tuple(values), bounds, rows
        self.components, self.dim = means.shape[1:]
        if not (means.shape == scales.shape == (*offsets.shape, self.dim) and means.size and self.fits()):
            raise ValueError("the mixtures, values and rows do not fit together")
        self.memory = Vectors(self.components * (5 * self.dim + 2 + 2 * BLOCK))
        self.means = self.memory.data
        self.scales = self.means + self.components * self.dim
        self.offsets = self.scales + self.components * self.dim
        self.sums = self.offsets + self.components
        self.terms = self.sums + self.components * (3 * self.dim + 1)
        self.spare = self.terms + self.components * BLOCK

    cdef bint fits(self) except -1:
        """Note where the values lie, and check every index that will be used."""
        cdef Py_ssize_t i, j, count = self.rows.shape[0]
        cdef Py_buffer view
        cdef bint fine = self.bounds.shape[0] == count + 1 and self.bounds[0] == 0 and self.rows.shape[1] > 0
        self.piece_memory = bytearray(len(self.values) * sizeof(Piece))
        self.piece = <Piece*> <char*> self.piece_memory
        for i in range(len(self.values)):
            PyObject_GetBuffer(self.values[i], &view, PyBUF_C_CONTIGUOUS)
            fine = fine and view.ndim == 2 and view.itemsize == sizeof(double) and view.shape[1] == self.dim
            if fine:
                (<Piece*> self.piece)[i] = Piece(<double*> view.buf, self.total, self.total + view.shape[0])
                self.total += view.shape[0]
            PyBuffer_Release(&view)
        for i in range(count if fine else 0):
            fine = fine and self.bounds[i] <= self.bounds[i + 1]
            for j in range(self.rows.shape[1]):
                fine = fine and 0 <= self.rows[i, j] < self.all_means.shape[0]
        return fine and self.bounds[count] == self.total

    def scorer(self, double[:, ::1] out):
        """A call that scores the frames, as they are then, into `out`."""
        self.out = out
        return self._score

    def _score(self):
        """Write log p(frame | row) for every frame and each of its sequence's rows."""
        cdef double[:, ::1] out = self.out
        cdef Py_ssize_t frame, i, j, step, slots = out.shape[1]
        cdef vec scores[BLOCK]
        cdef const double* found = lanes_of(scores) if self.components > 1 else lanes_of(self.terms)
        cdef double* row
        self.rewind(out)
        with nogil:
            while self.pack_next():
                frame, step = self.start, self.width if self.components > 1 else LANES
                while frame < self.end:
                    self.evaluate(frame)
                    if self.components > 1:
                        self.log_sums(scores)
                    for i in range(min(BLOCK, self.end - frame)):
                        row = &out[frame + i, self.slot]
                        PREFETCH(row + 2 * BLOCK * slots)
                        if self.missing[i] == self.dim:
                            memset(row, 0, self.width * sizeof(double))
                        elif self.width == LANES or (self.width == slots and (self.end - frame - i) * slots >= LANES):
                            (<vec*> row)[0] = (<const vec*> (found + i * step))[0]  # any excess is written over next
                        else:
                            for j in range(self.width):
                                row[j] = found[i * step + j]
                    frame += BLOCK

    def accumulate(self, const double[:, ::1] posteriors, double[:, :, ::1] out):
        """Add to out[row, component]: per dimension the weight, the weighted sum of x - mean and of its square; last,
        the component's weight."""
        cdef Py_ssize_t frame, i, j, k, size = 3 * self.dim + 1
        cdef vec weights[BLOCK]
        cdef double* row
        self.rewind(posteriors)
        if (out.shape[0], out.shape[1], out.shape[2]) != (self.all_means.shape[0], self.components, size):
            raise ValueError("the statistics belong to other mixtures")
        with nogil:
            while self.pack_next():
                for k in range(self.vectors * size):
                    self.sums[k] = splat(0.0)
                frame = self.start
                while frame < self.end:
                    for i in range(BLOCK):
                        weights[i] = splat(0.0)
                        if frame + i < self.end and self.width == LANES:
                            weights[i] = (<const vec*> &posteriors[frame + i, self.slot])[0]
                        elif frame + i < self.end:
                            for j in range(self.width):
                                lanes_of(&weights[i])[j] = posteriors[frame + i, self.slot + j]
                    if matters(weights):
                        self.evaluate(frame)
                        self.add_block(weights)
                    frame += BLOCK
                for j in range(self.components * self.width):
                    row = &out[self.rows[self.first, self.slot + j % self.width], j // self.width, 0]
                    for k in range(size):
                        row[k] += lanes_of(&self.sums[j // LANES * size + k])[j % LANES]

    cdef rewind(self, const double[:, ::1] per_slot):
        if per_slot.shape[0] != self.total or per_slot.shape[1] != self.rows.shape[1]:
            raise ValueError("the array needs a row for each frame and a column for each slot")
        self.after, self.slot = 0, self.rows.shape[1]

    cdef bint pack_next(self) noexcept nogil:
        """Put the next rows' parameters side by side. Neighbouring sequences with the same rows go as one."""
        cdef Py_ssize_t row, component, j, d, slots = self.rows.shape[1], size = slots * sizeof(Py_ssize_t), dim = self.dim
        cdef const double* means
        cdef const double* scales
        cdef Py_ssize_t pair, place
        self.slot += LANES
        if self.slot >= slots:
            if self.after == self.rows.shape[0]:
                return False
            self.first, self.after, self.slot = self.after, self.after + 1, 0
            while self.after < self.rows.shape[0] and not memcmp(&self.rows[self.first, 0], &self.rows[self.after, 0], size):
                self.after += 1
            self.start, self.end = self.bounds[self.first], self.bounds[self.after]
        self.width = min(LANES, slots - self.slot)
        self.vectors = (self.components * self.width + LANES - 1) // LANES
        for j in range(self.vectors * LANES):
            pair, place = min(j, self.components * self.width - 1), j // LANES * dim * LANES + j % LANES
            row, component = self.rows[self.first, self.slot + pair % self.width], pair // self.width
            means, scales = &self.all_means[row, component, 0], &self.all_scales[row, component, 0]
            for d in range(dim):
                lanes_of(self.means)[place + d * LANES] = means[d]
                lanes_of(self.scales)[place + d * LANES] = scales[d]
            lanes_of(self.offsets)[j] = self.all_offsets[row, component]
        return True

    cdef inline const double* find(self, Py_ssize_t frame) noexcept nogil:
        while frame < self.piece.start:
            self.piece -= 1
        while frame >= self.piece.end:
            self.piece += 1
        return self.piece.data + (frame - self.piece.start) * self.dim

    cdef int evaluate(self, Py_ssize_t frame) except -1 nogil:
        """Fill `terms` for BLOCK frames. Past the end the last frame is repeated."""
        cdef const double* x[BLOCK]
        cdef vec totals[BLOCK]
        cdef vec mean, scale, difference
        cdef Py_ssize_t i, v, d, dim = self.dim, components = self.components
        cdef vec* terms = self.terms
        x[0] = self.find(frame)
        if frame + BLOCK <= min(self.end, self.piece.end):
            for i in range(BLOCK):
                x[i] = self.frames[i] = x[0] + i * dim
        else:
            for i in range(BLOCK):
                x[i] = self.frames[i] = self.find(min(frame + i, self.end - 1))
        for v in range(self.vectors):
            for i in range(BLOCK):
                totals[i] = self.offsets[v]
            for d in range(dim):
                mean, scale = self.means[v * dim + d], self.scales[v * dim + d]
                PREFETCH(x[0] + BLOCK * (2 * dim + d))  # the block after next, a cache line at a time
                for i in range(BLOCK):
                    difference = x[i][d] - mean
                    totals[i] = totals[i] - difference * difference * scale
            for i in range(BLOCK):
                terms[i * components + v] = totals[i]
        for i in range(BLOCK):
            self.missing[i] = 0
            if lanes_of(&terms[i * components])[0] != lanes_of(&terms[i * components])[0]:
                self.evaluate_with_gaps(i)
        return spend(&self.spent, self.vectors * dim * 2)

    cdef void evaluate_with_gaps(self, Py_ssize_t i) noexcept nogil:
        """A missing dimension is integrated out: it loses its distance and its share of the normaliser."""
        cdef const double* x = self.frames[i]
        cdef vec total, difference
        cdef Py_ssize_t v, d, dim = self.dim
        for d in range(dim):
            self.missing[i] += x[d] != x[d]
        for v in range(self.vectors):
            total = self.offsets[v]
            for d in range(dim if self.missing[i] < dim else 0):
                if x[d] == x[d]:
                    difference = x[d] - self.means[v * dim + d]
                    total = total - difference * difference * self.scales[v * dim + d]
                else:
                    total = total - wide_log(self.scales[v * dim + d] * 0.3183098861837907, splat(0.0)) * 0.5
            self.terms[i * self.components + v] = total

    cdef void log_sums(self, vec* scores) noexcept nogil:
        """Each row's log of the sum over its components, as (BLOCK, width) numbers with no gaps.

        The largest term is found first, and the others are kept as their distances below it.
        """
        cdef Py_ssize_t i, m, width = self.width, components = self.components, used = BLOCK * width // LANES
        cdef vec totals[BLOCK]
        cdef vec top, term
        cdef vec* losers = self.spare
        for i in range(BLOCK):
            top = self.terms[i * components]
            for m in range(1, components):
                term = shifted(self.terms + i * components, m * width)[0]
                shifted(losers + m * BLOCK, i * width)[0] = smaller(term, top)
                top = larger(term, top)
            shifted(scores, i * width)[0], totals[i] = top, splat(1.0)
        for m in range(1, components):
            for i in range(used):
                totals[i] = totals[i] + fraction(losers[m * BLOCK + i] - scores[i])
        for i in range(used):
            scores[i] = scores[i] + wide_log(totals[i], splat(0.0))

    cdef void add_block(self, const vec* weights) noexcept nogil:
        cdef const double* x[BLOCK]
        cdef vec totals[BLOCK]
        cdef vec shares[BLOCK]
        cdef vec mean, difference, weight, first, second, occupancy, share
        cdef vec* sums
        cdef Py_ssize_t i, m, v, d, dim = self.dim, width = self.width, components = self.components, gaps = 0
        if components > 1:
            self.log_sums(totals)
        for i in range(BLOCK):
            x[i] = self.frames[i]
            gaps += self.missing[i]
        for m in range(components):
            for i in range(BLOCK):
                share = weights[i]
                if components > 1:
                    share = share * fraction(shifted(self.terms + i * components, m * width)[0] - shifted(totals, i * width)[0])
                share = if_greater(share, splat(1e-100 if self.missing[i] < dim else INFINITY), share, splat(0.0))
                shifted(self.spare + i * components, m * width)[0] = share
        for v in range(self.vectors):
            sums, occupancy = self.sums + v * (3 * dim + 1), splat(0.0)
            for i in range(BLOCK):
                shares[i] = self.spare[i * components + v]
                occupancy = occupancy + shares[i]
            sums[3 * dim] = sums[3 * dim] + occupancy
            for d in range(dim):
                mean, first, second = self.means[v * dim + d], splat(0.0), splat(0.0)
                weight = splat(0.0) if gaps else occupancy
                for i in range(BLOCK):
                    if gaps:
                        if x[i][d] != x[i][d]:
                            continue
                        weight = weight + shares[i]
                    difference = x[i][d] - mean
                    first = first + shares[i] * difference
                    second = second + shares[i] * difference * difference
                sums[d] = sums[d] + weight
                sums[dim + d] = sums[dim + d] + first
                sums[2 * dim + d] = sums[2 * dim + d] + second
