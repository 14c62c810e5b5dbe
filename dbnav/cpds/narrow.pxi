# Frames with only a few numbers, which would leave most of a vector empty. Each lane is then a frame.

cdef enum:
    NARROW = 10  # the most values and covariates that a frame may have together


@cython.final
cdef class Narrow:
    """A span of frames, as a run of vectors for each of the numbers in z = (1, covariates, values)."""
    cdef Py_ssize_t dim, regressors, count, vectors
    cdef Vectors memory
    cdef vec* columns  # (regressors + dim, SPAN // LANES)

    def __init__(self, Py_ssize_t dim, Py_ssize_t regressors):
        cdef Py_ssize_t v
        self.dim, self.regressors, self.memory = dim, regressors, Vectors((regressors + dim) * (SPAN // LANES))
        self.columns = self.memory.data
        for v in range(SPAN // LANES):
            self.columns[v] = splat(1.0)

    cdef bint load(self, const double* covariates, const double* values, Py_ssize_t count) noexcept nogil:
        """Take up at most SPAN frames. Returns whether they have all their values, as they must to be used."""
        cdef Py_ssize_t k, t, v, width, split = self.regressors
        cdef const double* given
        cdef double* column
        cdef vec zeros = splat(0.0)
        self.count, self.vectors = count, (count + LANES - 1) // LANES
        for k in range(1, split + self.dim):
            column = lanes_of(self.columns) + k * SPAN
            if k < split:
                given, width = covariates + k - 1, split - 1
            else:
                given, width = values + k - split, self.dim
            for t in range(count):
                column[t] = given[t * width]
            for t in range(count, self.vectors * LANES):
                column[t] = 0
            for v in range(self.vectors):
                zeros = zeros + (<vec*> column)[v] * 0.0  # NaN, if a value is missing or infinite
        return sum_of_lanes(zeros) == 0

    cdef inline vec residual(self, Py_ssize_t v, Py_ssize_t d, const double* coefficients, Py_ssize_t stride) noexcept nogil:
        """One dimension of one vector of frames, minus its prediction."""
        cdef vec found = self.columns[(self.regressors + d) * (SPAN // LANES) + v]
        cdef Py_ssize_t c
        for c in range(self.regressors):
            found = found - self.columns[c * (SPAN // LANES) + v] * coefficients[c * stride + d]
        return found

    cdef void score(self, Gaussians model, Py_ssize_t row, double* out, Py_ssize_t slots) noexcept nogil:
        """Forward substitution, one dimension at a time."""
        cdef const double* lower = &model.roots[model.factor_of(row), 0, 0]
        cdef double inverses[NARROW]
        cdef vec whitened[NARROW]
        cdef vec left, squares
        cdef Lanes scores
        cdef Py_ssize_t v, d, k, dim = self.dim
        for d in range(dim):
            inverses[d] = 1 / lower[d * dim + d]
        for v in range(self.vectors):
            squares = splat(0.0)
            for d in range(dim):
                left = self.residual(v, d, &model.coefficients[row, 0, 0], model.panels * LANES)
                for k in range(d):
                    left = left - whitened[k] * lower[d * dim + k]
                whitened[d] = left * inverses[d]
                squares = squares + whitened[d] * whitened[d]
            scores.whole = larger(model.offsets[row] - 0.5 * squares, splat(-INFINITY))  # An overflow gives NaN.
            for k in range(min(<Py_ssize_t> LANES, self.count - v * LANES)):
                out[(v * LANES + k) * slots] = scores.lane[k]

    cdef void add(self, Gaussians model, Py_ssize_t row, const double* posteriors, Py_ssize_t slots, double* sums, Py_ssize_t stride) noexcept nogil:
        """Add the frames' weighted products to the upper triangle of `sums`, with the residuals in place of the values."""
        cdef vec totals[(NARROW + 1) * (NARROW + 1)]
        cdef vec z[NARROW + 1]
        cdef vec weighted
        cdef Lanes weights
        cdef Py_ssize_t v, i, j, split = self.regressors, size = self.regressors + self.dim
        for i in range(size * size):
            totals[i] = splat(0.0)
        for v in range(self.vectors):
            for i in range(LANES):
                weights.lane[i] = posteriors[(v * LANES + i) * slots] if v * LANES + i < self.count else 0
            weighted = larger(weights.whole, -weights.whole)
            if not any_greater(weighted, splat(NEGLIGIBLE)):
                continue
            weights.whole = if_greater(weighted, splat(NEGLIGIBLE), weights.whole, splat(0.0))
            for i in range(split):
                z[i] = self.columns[i * (SPAN // LANES) + v]
            for i in range(self.dim):
                z[split + i] = self.residual(v, i, &model.coefficients[row, 0, 0], model.panels * LANES)
            for i in range(size):
                weighted = z[i] * weights.whole
                for j in range(i, size):
                    totals[i * size + j] = totals[i * size + j] + weighted * z[j]
        for i in range(size):
            for j in range(i, size):
                sums[i * stride + j] += sum_of_lanes(totals[i * size + j])
