"""Scores and statistics of Gaussians with full covariances, whose means may be linear in covariates.

With the covariance L L', a residual r is *whitened* to the y that solves L y = r, and has the log density
-(|y|^2 + log det + dim log 2 pi) / 2. Forward substitution finds y a vector at a time: with D the block of L on the
diagonal and B the block to its left, the next part of y is inverse(D) (its part of r - B times the y so far). A *panel*
holds -inverse(D) B and then inverse(D). BLOCK frames are whitened at once, so that each panel is loaded once for all.

Missing dimensions m cost a correction with the precision P = inverse(L L'). Their expectation given the others is the r[m] that
solves P[m, m] r[m] = -P[m, others] r[others]. With it in place |y|^2 is the distance of the others alone, whose
covariance has the determinant det(L L') det(P[m, m]). The covariance of r[m] is the inverse of P[m, m].
"""

cimport cython
from libc.math cimport log, sqrt
from libc.string cimport memcmp, memcpy

include "dbnav/simd/vectors.pxi"

cdef enum:
    BLOCK = 8  # frames that are whitened at once
    GATHERED = 32  # frames whose products are added at once
    SPAN = 256  # frames that stay in the cache while every row is scored

cdef double LOG_TWO_PI = 1.8378770664093453
cdef double NEGLIGIBLE = 1e-20  # a posterior that a double could not hold beside a visited row's sums

include "dbnav/cpds/panels.pxi"
include "dbnav/cpds/narrow.pxi"
include "dbnav/cpds/outer_products.pxi"


@cython.final
cdef class Pass:
    """Some frames, and scratch memory for them. The frames bounds[i]:bounds[i + 1] have the rows rows[i]."""
    cdef Gaussians model
    cdef const double[:, ::1] values
    cdef const double[:, ::1] covariates
    cdef double[:, ::1] out
    cdef Narrow narrow  # or None, if the frames are too wide or too few for it
    cdef const Py_ssize_t[::1] bounds
    cdef const Py_ssize_t[:, ::1] rows
    cdef Py_ssize_t dim, panels, stride, spent
    cdef Vectors memory
    cdef double* residuals  # (BLOCK, stride)
    cdef double* whitened  # as large
    # The dimensions that the present frame lacks, and those for which `factor` was last made, under `factored_row`.
    cdef Py_ssize_t[:, ::1] places
    cdef Py_ssize_t missing, factored_count, factored_row
    cdef double[::1] factor_memory
    cdef double* factor  # U with U' U = P[m, m], with the reciprocals of its diagonal; rows of `stride`
    cdef double* solution
    cdef double correction  # what the missing dimensions add to the log density

    def __init__(self, Gaussians model, values, covariates, bounds, rows):
        self.model, self.values, self.covariates, self.bounds, self.rows = model, values, covariates, bounds, rows
        self.dim, self.panels, self.stride = model.dim, model.panels, model.panels * LANES
        if not self.fits():
            raise ValueError("the Gaussians, values and rows do not fit together")
        self.memory = Vectors((2 * BLOCK + 1) * self.panels)
        self.residuals = lanes_of(self.memory.data)
        self.whitened = self.residuals + BLOCK * self.stride
        self.solution = self.whitened + BLOCK * self.stride
        self.factor, self.factored_row = NULL, -1
        if model.regressors - 1 + model.dim <= NARROW and self.values.shape[0] >= BLOCK:
            self.narrow = Narrow(model.dim, model.regressors)

    cdef bint fits(self) noexcept:
        cdef Py_ssize_t i, j, count = self.rows.shape[0], frames = self.values.shape[0]
        if self.bounds.shape[0] != count + 1 or self.bounds[0] != 0 or self.bounds[count] != frames:
            return False
        for i in range(count):
            for j in range(self.rows.shape[1]):
                if self.bounds[i] > self.bounds[i + 1] or not 0 <= self.rows[i, j] < self.model.count:
                    return False
        return (self.values.shape[1] == self.dim and self.covariates.shape[1] == self.model.regressors - 1
                and self.covariates.shape[0] == frames)

    cdef check(self, const double[:, ::1] per_slot):
        if per_slot.shape[0] != self.values.shape[0] or per_slot.shape[1] != self.rows.shape[1]:
            raise ValueError("the array needs a row for each frame and a column for each slot")

    cdef inline Py_ssize_t run_end(self, Py_ssize_t first) noexcept nogil:
        """The sequence after those neighbours of `first` that have the same rows."""
        cdef Py_ssize_t after = first + 1, size = self.rows.shape[1] * sizeof(Py_ssize_t)
        while after < self.rows.shape[0] and not memcmp(&self.rows[first, 0], &self.rows[after, 0], size):
            after += 1
        return after

    cdef inline bint loads_narrow(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Whether these frames can be left to `narrow`, which then holds them."""
        cdef const double* covariates = &self.covariates[start, 0] if self.covariates.shape[1] else NULL
        return self.narrow is not None and self.narrow.load(covariates, &self.values[start, 0], end - start)

    cdef inline void subtract(self, Py_ssize_t frame, Py_ssize_t row, double* residual) noexcept nogil:
        """The frame's values minus their prediction."""
        cdef const double* x = &self.values[frame, 0]
        cdef const double* column = &self.model.coefficients[row, 0, 0]
        cdef Py_ssize_t c, d, dim = self.dim
        cdef double covariate
        for d in range(dim):
            residual[d] = x[d] - column[d]
        for c in range(self.covariates.shape[1]):
            covariate, column = self.covariates[frame, c], column + self.stride
            for d in range(dim):
                residual[d] -= covariate * column[d]

    def scorer(self, double[:, ::1] out):
        """A call that scores the frames, as they are then, into `out`."""
        self.check(out)
        self.out = out
        return self._score

    def _score(self):
        """Write log p(frame | row) for every frame and each of its sequence's rows."""
        cdef Py_ssize_t first = 0, after, start, end, slot
        cdef double[:, ::1] out = self.out
        cdef bint is_narrow
        with nogil:
            while first < self.rows.shape[0]:
                after, start = self.run_end(first), self.bounds[first]
                while start < self.bounds[after]:
                    end = min(start + SPAN, self.bounds[after])
                    is_narrow = self.loads_narrow(start, end)
                    for slot in range(self.rows.shape[1]):
                        if is_narrow:
                            self.narrow.score(self.model, self.rows[first, slot], &out[start, slot], out.shape[1])
                        else:
                            self.score_span(self.rows[first, slot], start, end, &out[start, slot], out.shape[1])
                        spend(&self.spent, (end - start) * self.model.packed_size)
                    start = end
                first = after

    cdef int score_span(
        self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t end, double* out, Py_ssize_t slots
    ) except -1 nogil:
        cdef double distances[BLOCK]
        cdef double offsets[BLOCK]
        cdef double* residual
        cdef Py_ssize_t i, count, frame = start
        while frame < end:
            count = min(<Py_ssize_t> BLOCK, end - frame)
            for i in range(count):
                residual, offsets[i] = self.residuals + i * self.stride, self.model.offsets[row]
                self.subtract(frame + i, row, residual)
                if self.has_gaps(residual):
                    self.fill_gaps(row, residual)
                    offsets[i] = offsets[i] + self.correction if self.missing < self.dim else 0
            if count == 1:
                distances[0] = self.model.whiten_one(row, self.residuals, self.whitened)
            else:
                self.model.whiten_block(row, self.residuals, self.whitened, distances)
            for i in range(count):
                # An overflow gives NaN, and means a value that is as good as impossible.
                out[(frame - start + i) * slots] = offsets[i] - 0.5 * distances[i] if distances[i] >= 0 else -INFINITY
            frame += count
        return 0

    cdef inline bint has_gaps(self, const double* residual) noexcept nogil:
        cdef Py_ssize_t d
        cdef long long found = 0
        for d in range(self.dim):
            found |= residual[d] != residual[d]
        return found != 0

    cdef int prepare_for_gaps(self) except -1 with gil:
        if self.model.precisions is None:
            columns = self.model.whitened(np.eye(self.dim))
            precisions = padded(columns @ columns.mT)
            if self.model.precisions is None:  # unless another thread was quicker, and now reads its own
                self.model.precisions = precisions
        self.places, self.factor_memory = np.empty((2, self.dim), np.intp), np.empty(self.dim * self.stride)
        self.factor = &self.factor_memory[0]
        return 0

    cdef int fill_gaps(self, Py_ssize_t row, double* residual) except -1 nogil:
        """Put the missing dimensions' expectations in their places, and set `missing` and `correction`."""
        cdef Py_ssize_t i, j, p, d, count = 0, stride = self.stride
        cdef Py_ssize_t* places
        cdef const vec* precision
        cdef double* y = self.solution
        cdef const double* upper
        cdef double known
        cdef vec total
        if self.factor == NULL:
            self.prepare_for_gaps()
        places = &self.places[0, 0]
        for d in range(self.dim):
            if residual[d] != residual[d]:
                places[count], residual[d] = d, 0
                count += 1
        self.missing = count
        if count == self.dim:
            return 0
        if not self.is_factored(row):
            self.factorise(row)
        for i in range(count):
            precision, total = <const vec*> &self.model.precisions[self.model.factor_of(row), places[i], 0], splat(0.0)
            for p in range(self.panels):
                total = total - precision[p] * (<const vec*> residual)[p]
            y[i] = sum_of_lanes(total)
        self.solve(y)
        for i in range(count):
            residual[places[i]] = y[i]
        return 0

    cdef inline bint is_factored(self, Py_ssize_t row) noexcept nogil:
        """A sensor that fails does so for many frames, which then share one factor."""
        return (row == self.factored_row and self.missing == self.factored_count
                and not memcmp(&self.places[0, 0], &self.places[1, 0], self.missing * sizeof(Py_ssize_t)))

    cdef void factorise(self, Py_ssize_t row) noexcept nogil:
        """Cholesky's method on P[m, m], a row of U at a time."""
        cdef Py_ssize_t i, j, k, p, count = self.missing, stride = self.stride
        cdef const Py_ssize_t* places = &self.places[0, 0]
        cdef const double* precision
        cdef double* upper
        cdef double scale, product = 1, logs = 0
        cdef vec total
        for i in range(count):
            upper, precision = self.factor + i * stride, &self.model.precisions[self.model.factor_of(row), places[i], 0]
            memset(upper, 0, (count + LANES - 1) // LANES * sizeof(vec))
            for j in range(i, count):
                upper[j] = precision[places[j]]
            for p in range(i // LANES, (count + LANES - 1) // LANES):
                total = (<vec*> upper)[p]
                for k in range(i):
                    total = total - (<const vec*> (self.factor + k * stride))[p] * self.factor[k * stride + i]
                (<vec*> upper)[p] = total
            scale = 1 / sqrt(max(upper[i], 1e-16 * precision[places[i]]))  # rounding may have taken all of it
            for j in range(i + 1, count):
                upper[j] *= scale
            upper[i] = scale
            product *= scale
            if not 1e-100 < product < 1e100:
                logs, product = logs + log(product), 1
        self.correction = logs + log(product) + 0.5 * count * LOG_TWO_PI
        self.factored_row, self.factored_count = row, count
        memcpy(&self.places[1, 0], places, count * sizeof(Py_ssize_t))

    cdef void solve(self, double* y) noexcept nogil:
        """Replace y by the solution of P[m, m] x = y."""
        cdef Py_ssize_t i, j, count = self.missing
        cdef const double* upper
        cdef double value
        for i in range(count):
            upper = self.factor + i * self.stride
            value = y[i] = y[i] * upper[i]
            for j in range(i + 1, count):
                y[j] -= upper[j] * value
        for i in range(count - 1, -1, -1):
            upper = self.factor + i * self.stride
            value = y[i]
            for j in range(i + 1, count):
                value -= upper[j] * y[j]
            y[i] = value * upper[i]

    def statistics(self, const double[:, ::1] posteriors):
        """Each row's weighted sum of z z', where z is 1, the covariates and the residual."""
        cdef Py_ssize_t first = 0, after, start, end, slot, row, i, j, size = self.model.regressors + self.dim
        cdef Py_ssize_t slots = self.rows.shape[1], span = 8 * SPAN if self.narrow is None else SPAN
        cdef bint is_narrow
        self.check(posteriors)
        cdef Products products = Products(size)
        all_sums = np.zeros((self.model.count, products.stride, products.stride))
        cdef double[:, :, ::1] sums = all_sums
        with nogil:
            while first < self.rows.shape[0]:
                after, start = self.run_end(first), self.bounds[first]
                while start < self.bounds[after]:
                    end = min(start + span, self.bounds[after])
                    is_narrow = self.loads_narrow(start, end)
                    for slot in range(slots):
                        row = self.rows[first, slot]
                        products.sums = &sums[row, 0, 0]
                        if is_narrow:
                            self.narrow.add(self.model, row, &posteriors[start, slot], slots, products.sums, products.stride)
                        else:
                            self.add_span(row, start, end, &posteriors[start, slot], products)
                        spend(&self.spent, (end - start) * self.model.packed_size)
                    start = end
                first = after
            for row in range(sums.shape[0]):
                for i in range(size):
                    for j in range(i):
                        sums[row, i, j] = sums[row, j, i]
        return all_sums[:, :size, :size]

    cdef int add_span(
        self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t end, const double* posteriors, Products products
    ) except -1 nogil:
        cdef Py_ssize_t frame, c, split = self.model.regressors
        cdef double weight, with_gaps = 0
        cdef double* z
        for frame in range(start, end):
            weight = posteriors[(frame - start) * self.rows.shape[1]]
            if -NEGLIGIBLE < weight < NEGLIGIBLE:
                continue
            self.subtract(frame, row, self.residuals)
            if self.has_gaps(self.residuals):
                if with_gaps and not self.lacks_the_same(self.residuals):
                    self.add_uncertainty(with_gaps, products)
                    with_gaps = 0
                self.fill_gaps(row, self.residuals)
                if self.missing == self.dim:
                    continue
                with_gaps += weight
            z = products.next_frame()
            z[0] = 1
            for c in range(1, split):
                z[c] = self.covariates[frame, c - 1]
            for c in range(self.dim):
                z[split + c] = self.residuals[c]
            products.take(weight)
        if with_gaps:
            self.add_uncertainty(with_gaps, products)
        products.add()
        return 0

    cdef bint lacks_the_same(self, const double* residual) noexcept nogil:
        """Whether the residual lacks just the dimensions for which `factor` was made."""
        cdef Py_ssize_t d, count = 0
        for d in range(self.dim):
            if residual[d] != residual[d]:
                if count == self.factored_count or self.places[1, count] != d:
                    return False
                count += 1
        return count == self.factored_count

    cdef void add_uncertainty(self, double weight, Products products) noexcept nogil:
        """Add the covariance of the dimensions for which `factor` was made."""
        cdef Py_ssize_t i, j, split = self.model.regressors
        cdef const Py_ssize_t* places = &self.places[1, 0]
        cdef double* sums
        self.missing = self.factored_count
        for i in range(self.missing):
            memset(self.solution, 0, self.missing * sizeof(double))
            self.solution[i] = weight
            self.solve(self.solution)
            sums = products.sums + (split + places[i]) * products.stride + split
            for j in range(i, self.missing):
                sums[places[j]] += self.solution[j]
