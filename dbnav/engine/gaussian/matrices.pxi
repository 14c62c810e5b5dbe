# Small matrices. They are stored column by column, and each column is padded with zeros to whole vectors.

cdef struct Matrix:
    double* data
    Py_ssize_t stride  # from one column to the next


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    return (size + LANES - 1) & -LANES


cdef inline vec* vector_at(const double* place) noexcept nogil:
    return <vec*> place


cdef inline double* column(Matrix matrix, Py_ssize_t number) noexcept nogil:
    return matrix.data + number * matrix.stride


cdef inline Matrix corner(Matrix matrix, Py_ssize_t row, Py_ssize_t first_column) noexcept nogil:
    """The part of a matrix from this entry on."""
    matrix.data += first_column * matrix.stride + row
    return matrix


cdef inline void clear(double* out, Py_ssize_t height) noexcept nogil:
    memset(out, 0, height * sizeof(double))


cdef inline void copy(double* out, const double* source, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(height // LANES):
        vector_at(out)[i] = vector_at(source)[i]


cdef inline void scale(double* out, double amount, const double* source, Py_ssize_t height) noexcept nogil:
    """out = amount * source"""
    cdef Py_ssize_t i
    for i in range(height // LANES):
        vector_at(out)[i] = amount * vector_at(source)[i]


cdef inline void add(double* out, double amount, const double* source, Py_ssize_t height) noexcept nogil:
    """out += amount * source"""
    cdef Py_ssize_t i
    for i in range(height // LANES):
        vector_at(out)[i] += amount * vector_at(source)[i]


cdef inline double dot(const double* first, const double* second, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef vec totals = splat(0)
    cdef Py_ssize_t i, whole = count // LANES
    if whole:
        for i in range(whole):
            totals += vector_at(first)[i] * vector_at(second)[i]
        for i in range(LANES):
            total += lanes_of(&totals)[i]
    for i in range(whole * LANES, count):
        total += first[i] * second[i]
    return total


cdef inline void multiply(
    double* out, Matrix matrix, const double* amounts, Py_ssize_t count, Py_ssize_t height, bint adding=False
) noexcept nogil:
    """out = matrix @ amounts, over `count` columns; or out += that."""
    cdef Py_ssize_t i, c
    cdef vec even, odd, first, second, third
    cdef Py_ssize_t whole = height // (3 * LANES)
    for i in range(0, 3 * whole, 3):  # Three vectors at a time keep the processor's multipliers busy.
        first = second = third = splat(0)
        if adding:
            first, second, third = vector_at(out)[i], vector_at(out)[i + 1], vector_at(out)[i + 2]
        for c in range(count):
            first += amounts[c] * vector_at(column(matrix, c))[i]
            second += amounts[c] * vector_at(column(matrix, c))[i + 1]
            third += amounts[c] * vector_at(column(matrix, c))[i + 2]
        vector_at(out)[i], vector_at(out)[i + 1], vector_at(out)[i + 2] = first, second, third
    for i in range(3 * whole, height // LANES):
        even, odd = vector_at(out)[i] if adding else splat(0), splat(0)
        for c in range(0, count - 1, 2):
            even += amounts[c] * vector_at(column(matrix, c))[i]
            odd += amounts[c + 1] * vector_at(column(matrix, c + 1))[i]
        if count % 2:
            even += amounts[count - 1] * vector_at(column(matrix, count - 1))[i]
        vector_at(out)[i] = even + odd


cdef inline void square(Matrix out, Matrix root, Py_ssize_t size, Py_ssize_t count, double* row) noexcept nogil:
    """out = root @ root.T, for a root of `size` rows and `count` columns. `row` is scratch memory."""
    cdef Py_ssize_t i, c
    for i in range(size):
        for c in range(count):
            row[c] = column(root, c)[i]
        multiply(column(out, i), root, row, count, padded(size))


cdef inline void make_identity(Matrix out, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(size):
        clear(column(out, c), padded(size))
        column(out, c)[c] = 1


cdef Matrix new_matrix(list owner, Py_ssize_t rows, Py_ssize_t columns) except *:
    """A matrix of zeros, whose memory lives as long as `owner`."""
    cdef Vectors memory = Vectors(padded(rows) // LANES * columns + 1)
    owner.append(memory)
    return Matrix(lanes_of(memory.data), padded(rows))


cdef Matrix stacked(list owner, matrices) except *:
    """A copy of (count, rows, columns) matrices, side by side."""
    cdef const double[:, :, :] entries = matrices
    cdef Matrix out = new_matrix(owner, entries.shape[1], entries.shape[0] * entries.shape[2])
    cdef Py_ssize_t number, i, c
    for number in range(entries.shape[0]):
        for c in range(entries.shape[2]):
            for i in range(entries.shape[1]):
                column(out, number * entries.shape[2] + c)[i] = entries[number, i, c]
    return out


cdef struct Entries:  # a matrix of which single numbers are read, so that it may lie either way in memory
    const double* data
    Py_ssize_t down, across  # from one row to the next, and from one column to the next


cdef struct Tile:  # a vector from each of four neighbouring columns
    vec first, second, third, fourth


cdef inline Entries as_it_is(Matrix matrix) noexcept nogil:
    return Entries(matrix.data, 1, matrix.stride)


cdef inline Entries transposed(Matrix matrix) noexcept nogil:
    return Entries(matrix.data, matrix.stride, 1)


cdef inline Tile add_to_tile(Tile tile, vec along, const double* amounts, Py_ssize_t across) noexcept nogil:
    tile.first += amounts[0] * along
    tile.second += amounts[across] * along
    tile.third += amounts[2 * across] * along
    tile.fourth += amounts[3 * across] * along
    return tile


cdef inline void put(Matrix out, Matrix start, double factor, vec value, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    """Set vector i of column c to start + factor * value."""
    vector_at(column(out, c))[i] = vector_at(column(start, c))[i] + factor * value


cdef inline void put_tile(Matrix out, Matrix start, double factor, Tile tile, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    put(out, start, factor, tile.first, i, c)
    put(out, start, factor, tile.second, i, c + 1)
    put(out, start, factor, tile.third, i, c + 2)
    put(out, start, factor, tile.fourth, i, c + 3)


cdef inline void product(
    Matrix out, Matrix start, double factor, Matrix left, Entries right, Py_ssize_t rows, Py_ssize_t count, Py_ssize_t columns,
    bint upper=False,
) noexcept nogil:
    """out = start + factor * left @ right, where `left` has `count` columns. With `upper`, what lies below the diagonal
    may be left out. Two tiles at a time stay in the processor's registers."""
    cdef Py_ssize_t i, k, c, vectors, whole = columns - columns % 4
    cdef const double* amounts
    cdef Tile top, bottom
    cdef vec total
    for c in range(0, whole, 4):
        vectors = padded(c + 4 if upper else rows) // LANES
        for i in range(0, vectors - 1, 2):
            top = bottom = Tile(splat(0), splat(0), splat(0), splat(0))
            for k in range(count):
                amounts = right.data + k * right.down + c * right.across
                top = add_to_tile(top, vector_at(column(left, k))[i], amounts, right.across)
                bottom = add_to_tile(bottom, vector_at(column(left, k))[i + 1], amounts, right.across)
            put_tile(out, start, factor, top, i, c)
            put_tile(out, start, factor, bottom, i + 1, c)
        if vectors % 2:
            top = Tile(splat(0), splat(0), splat(0), splat(0))
            for k in range(count):
                amounts = right.data + k * right.down + c * right.across
                top = add_to_tile(top, vector_at(column(left, k))[vectors - 1], amounts, right.across)
            put_tile(out, start, factor, top, vectors - 1, c)
    for c in range(whole, columns):
        for i in range(padded(rows) // LANES):
            total = splat(0)
            for k in range(count):
                total += right.data[k * right.down + c * right.across] * vector_at(column(left, k))[i]
            put(out, start, factor, total, i, c)


cdef inline void mirror(Matrix matrix, Py_ssize_t size) noexcept nogil:
    """Make a matrix symmetric, from what lies above its diagonal."""
    cdef Py_ssize_t i, c
    for c in range(size):
        for i in range(c):
            column(matrix, i)[c] = column(matrix, c)[i]
