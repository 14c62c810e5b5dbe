# The Cholesky factors as panels, and forward substitution with them, as whitening.pyx describes.

def padded(array):
    """The array with zeros after its last axis, up to a whole number of vectors."""
    wide = np.zeros((*array.shape[:array.ndim - 1], -(-array.shape[array.ndim - 1] // LANES) * LANES))
    wide[..., :array.shape[array.ndim - 1]] = array
    return wide


@cython.final
cdef class Gaussians:
    """The parameters of all rows, packed once. Threads may share it."""
    cdef Py_ssize_t count, dim, panels, regressors, packed_size
    cdef Py_ssize_t factors  # `count`, or 1 if all rows have the same covariance
    cdef const double[:, :, ::1] coefficients  # (rows, regressors, dim)
    cdef const double[:, :, ::1] precisions  # (factors, dim, dim), made when a value is first missing
    cdef const double[:, :, ::1] roots
    cdef const double[::1] offsets
    cdef Vectors packed  # for each factor and panel, a vector for each column up to the panel's last

    def __init__(self, coefficients, roots, log_determinants):
        """`roots` has the lower Cholesky factor of each row's covariance, or one for all rows."""
        cdef const double[:, :, ::1] lower = np.ascontiguousarray(roots, dtype=float)
        cdef Py_ssize_t factor, number
        self.count, self.dim, self.regressors = coefficients.shape
        self.factors, self.roots = len(roots), lower
        if roots.shape[1:] != (self.dim, self.dim) or self.factors not in (1, self.count) or len(log_determinants) != self.count:
            raise ValueError("the coefficients and the covariances do not fit together")
        self.coefficients, self.precisions = padded(coefficients.mT), None
        self.offsets = -0.5 * (log_determinants + self.dim * LOG_TWO_PI)
        self.panels = (self.dim + LANES - 1) // LANES
        self.packed_size = LANES * self.panels * (self.panels + 1) // 2
        self.packed = Vectors(self.factors * self.packed_size)
        for factor in range(self.factors):
            for number in range(self.panels):
                self.pack(&lower[factor, number * LANES, 0], number * LANES, self.panel(factor, number))

    cdef void pack(self, const double* lower, Py_ssize_t first, vec* panel) noexcept:
        """Fill the panel for the rows of L from `first` on, at which `lower` points."""
        cdef Py_ssize_t i, j, k, dim = self.dim, height = min(<Py_ssize_t> LANES, dim - first)
        cdef vec* inverse = panel + first  # by columns
        cdef double left
        cdef vec total
        for j in range(height):
            for i in range(j, height):
                left = 1 if i == j else 0
                for k in range(j, i):
                    left -= lower[i * dim + first + k] * lanes_of(inverse + j)[k]
                lanes_of(inverse + j)[i] = left / lower[i * dim + first + i]
        for k in range(first):
            total = splat(0.0)
            for j in range(height):
                total = total - inverse[j] * lower[j * dim + k]
            panel[k] = total

    cdef inline Py_ssize_t factor_of(self, Py_ssize_t row) noexcept nogil:
        return row if self.factors > 1 else 0

    cdef inline vec* panel(self, Py_ssize_t row, Py_ssize_t number) noexcept nogil:
        return self.packed.data + self.factor_of(row) * self.packed_size + LANES * number * (number + 1) // 2

    cdef inline void whiten_block(self, Py_ssize_t row, const double* residuals, double* whitened, double* distances) noexcept nogil:
        """Whiten BLOCK residuals, and give each one's |y|^2. Both arrays have rows of whole vectors."""
        cdef vec squares[BLOCK]
        cdef vec totals[BLOCK]
        cdef vec column
        cdef const vec* panel
        cdef Py_ssize_t i, p, k, stride = self.panels * LANES
        for i in range(BLOCK):
            squares[i] = splat(0.0)
        for p in range(self.panels):
            panel = self.panel(row, p)
            for i in range(BLOCK):
                totals[i] = splat(0.0)
            for k in range(p * LANES, min(self.dim, (p + 1) * LANES)):
                column = panel[k]
                for i in range(BLOCK):
                    totals[i] = totals[i] + column * residuals[i * stride + k]
            for k in range(p * LANES):
                column = panel[k]
                for i in range(BLOCK):
                    totals[i] = totals[i] + column * whitened[i * stride + k]
            for i in range(BLOCK):
                (<vec*> (whitened + i * stride))[p] = totals[i]
                squares[i] = squares[i] + totals[i] * totals[i]
        for i in range(BLOCK):
            distances[i] = sum_of_lanes(squares[i])

    cdef double whiten_one(self, Py_ssize_t row, const double* residual, double* whitened) noexcept nogil:
        """The same for a single residual, as online filters need it. Returns its |y|^2."""
        cdef vec totals[LANES]  # several, so that each addition need not wait for the last
        cdef vec squares = splat(0.0), total
        cdef const vec* panel
        cdef Py_ssize_t p, q, k
        for p in range(self.panels):
            panel = self.panel(row, p)
            for k in range(LANES):
                totals[k] = panel[p * LANES + k] * residual[p * LANES + k]
            for q in range(p):
                for k in range(LANES):
                    totals[k] = totals[k] + panel[q * LANES + k] * whitened[q * LANES + k]
            total = splat(0.0)
            for k in range(LANES):
                total = total + totals[k]
            (<vec*> whitened)[p] = total
            squares = squares + total * total
        return sum_of_lanes(squares)

    def whitened(self, vectors):
        """(factors, len(vectors), dim): each of the vectors, whitened by each of the `roots`."""
        cdef Py_ssize_t factor, block, spent = 0, blocks = (len(vectors) + BLOCK - 1) // BLOCK
        cdef double distances[BLOCK]
        all_given = np.zeros((blocks * BLOCK, self.panels * LANES))
        all_given[:len(vectors), :self.dim] = vectors
        result = np.empty((self.factors, *all_given.shape))
        cdef const double[:, ::1] given = all_given
        cdef double[:, :, ::1] out = result
        with nogil:
            for factor in range(self.factors):
                for block in range(blocks):
                    self.whiten_block(factor, &given[block * BLOCK, 0], &out[factor, block * BLOCK, 0], distances)
                spend(&spent, blocks * self.packed_size)
        return result[:, :len(vectors), :self.dim]

    def over(self, values, covariates, bounds, rows):
        return Pass(self, values, covariates, bounds, rows)
