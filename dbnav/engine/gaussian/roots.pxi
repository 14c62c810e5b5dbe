# A *root* of a covariance P is a matrix L with L L' = P. Rotating the columns of L leaves P as it is.

@cython.final
cdef class Rotator:
    """Householder's reflections, and their scratch memory."""
    cdef double[::1] normal
    cdef Py_ssize_t[::1] offsets

    def __init__(self, Py_ssize_t most_columns):
        self.normal, self.offsets = np.empty(most_columns + 1), np.empty(most_columns + 1, np.intp)

    cdef double gather(self, Matrix matrix, Py_ssize_t row, Py_ssize_t count, Py_ssize_t height) noexcept nogil:
        """Rotate `count` columns so that a row's whole length is in the first, and return that length.

        Rows above it are left out of date. The largest entry is moved to the front first, which keeps the digits of
        small columns beside those of a vague prior.
        """
        cdef double* normal = &self.normal[0]
        cdef Py_ssize_t* offsets = &self.offsets[0]
        cdef Py_ssize_t i, c, largest = 0, used = 1, top = row // LANES
        cdef double length = 0, entry, most = 0, sign, factor
        cdef vec* block
        cdef vec* own
        cdef vec along, other, third
        for c in range(count):
            entry = column(matrix, c)[row] * column(matrix, c)[row]
            length += entry
            if entry > most:
                largest, most = c, entry
        if length == 0:
            return 0
        length, sign = sqrt(length), -1.0 if column(matrix, largest)[row] > 0 else 1.0
        for i in range(top, height // LANES):  # The sign makes the length come out positive.
            along = vector_at(column(matrix, largest))[i]
            vector_at(column(matrix, largest))[i] = vector_at(matrix.data)[i]
            vector_at(matrix.data)[i] = sign * along
        normal[0], offsets[0] = matrix.data[row] - length, 0
        for c in range(1, count):
            normal[used], offsets[used] = column(matrix, c)[row], c * matrix.stride // LANES
            used += normal[used] != 0
        factor = 1 / (length * normal[0])
        while top + 3 <= height // LANES:
            block, top = vector_at(matrix.data) + top, top + 3
            along = other = third = splat(0)
            for c in range(used):
                along += normal[c] * block[offsets[c]]
                other += normal[c] * block[offsets[c] + 1]
                third += normal[c] * block[offsets[c] + 2]
            along, other, third = factor * along, factor * other, factor * third
            for c in range(used):
                entry, own = normal[c], block + offsets[c]
                own[0], own[1], own[2] = own[0] + entry * along, own[1] + entry * other, own[2] + entry * third
        for i in range(top, height // LANES):
            block, along, other = vector_at(matrix.data) + i, splat(0), splat(0)
            for c in range(0, used - 1, 2):
                along += normal[c] * block[offsets[c]]
                other += normal[c + 1] * block[offsets[c + 1]]
            if used % 2:
                along += normal[used - 1] * block[offsets[used - 1]]
            along = factor * (along + other)
            for c in range(used):
                block[offsets[c]] += normal[c] * along
        for c in range(1, used):
            matrix.data[offsets[c] * LANES + row] = 0
        matrix.data[row] = length
        return length

    cdef void triangulate(self, Matrix matrix, Py_ssize_t rows, Py_ssize_t count, Py_ssize_t height) noexcept nogil:
        """Make the first rows lower triangular. A row that depends on those above it takes no column of its own."""
        cdef Py_ssize_t row, used = 0
        for row in range(rows):
            if self.gather(corner(matrix, 0, used), row, count - used, height) != 0:
                used += 1


cdef inline void solve(Matrix root, double* values, double* out, Py_ssize_t size) noexcept nogil:
    """Solve root @ out = values, for a root that `triangulate` made. `values` are used up."""
    cdef Py_ssize_t row, used = 0
    clear(out, padded(size))
    for row in range(size):
        if column(root, used)[row] != 0:
            out[used] = values[row] / column(root, used)[row]
            add(values, -out[used], column(root, used), padded(size))
            used += 1


cdef inline void solve_transposed(Matrix root, double* values, Py_ssize_t size) noexcept nogil:
    """Replace `values` by the x with root.T @ x = values, for a triangular root of full rank."""
    cdef Py_ssize_t row
    for row in reversed(range(size)):
        values[row] -= dot(column(root, row) + row + 1, values + row + 1, size - row - 1)
        values[row] /= column(root, row)[row]


cdef void principal_axes(Matrix root, Matrix axes, Py_ssize_t size) noexcept nogil:
    """Jacobi's method: rotate the rows of a square root until they are orthogonal. The columns of `axes` become the
    covariance's eigenvectors, and the rows' squared lengths its eigenvalues."""
    cdef Py_ssize_t _, p, q, c
    cdef double first, second, cross, slope, cosine, sine
    cdef bint moved
    make_identity(axes, size)
    for _ in range(30):
        moved = False
        for p in range(size):
            for q in range(p):
                first = second = cross = 0
                for c in range(size):
                    first += column(root, c)[p] * column(root, c)[p]
                    second += column(root, c)[q] * column(root, c)[q]
                    cross += column(root, c)[p] * column(root, c)[q]
                if cross * cross <= 1e-26 * first * second:
                    continue
                moved, slope = True, (second - first) / (2 * cross)
                slope = (1.0 if slope >= 0 else -1.0) / (fabs(slope) + sqrt(1 + slope * slope))
                cosine = 1 / sqrt(1 + slope * slope)
                sine = cosine * slope
                for c in range(size):
                    turn(column(root, c) + p, column(root, c) + q, cosine, sine)
                    turn(column(axes, p) + c, column(axes, q) + c, cosine, sine)
        if not moved:
            return


cdef inline void turn(double* x, double* y, double cosine, double sine) noexcept nogil:
    x[0], y[0] = cosine * x[0] - sine * y[0], sine * x[0] + cosine * y[0]
