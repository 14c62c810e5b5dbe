# Weighted sums of outer products, which are the statistics of a full covariance.

@cython.final
cdef class Products:
    """Gathers weighted vectors z, and adds their products z z' to the upper triangle of `sums`, several at a time."""
    cdef Py_ssize_t size, stride, count
    cdef Vectors memory
    cdef double* plain  # (GATHERED, stride)
    cdef double* weighted
    cdef double* sums  # (stride, stride)

    def __init__(self, Py_ssize_t size):
        self.size, self.stride = size, (size + BLOCK - 1) // BLOCK * BLOCK
        self.memory = Vectors(2 * GATHERED * self.stride // LANES)
        self.plain = lanes_of(self.memory.data)
        self.weighted = self.plain + GATHERED * self.stride

    cdef inline double* next_frame(self) noexcept nogil:
        return self.plain + self.count * self.stride

    cdef inline void take(self, double weight) noexcept nogil:
        """Count the vector that was written at `next_frame`."""
        cdef Py_ssize_t i, place = self.count * self.stride
        for i in range(self.size):
            self.weighted[place + i] = weight * self.plain[place + i]
        self.count += 1
        if self.count == GATHERED:
            self.add()

    cdef void add(self) noexcept nogil:
        cdef vec totals[BLOCK]
        cdef vec column
        cdef vec* sums
        cdef const double* factors
        cdef Py_ssize_t i, p, frame, stride = self.stride, vectors = self.stride // LANES, first = 0
        while first < self.size and self.count:
            for p in range(first // LANES, (self.size + LANES - 1) // LANES):
                for i in range(BLOCK):
                    totals[i] = splat(0.0)
                for frame in range(self.count):
                    column, factors = (<const vec*> self.plain)[frame * vectors + p], self.weighted + frame * stride + first
                    for i in range(BLOCK):
                        totals[i] = totals[i] + column * factors[i]
                sums = <vec*> (self.sums + first * stride) + p
                for i in range(BLOCK):
                    sums[i * vectors] = sums[i * vectors] + totals[i]
            first += BLOCK
        self.count = 0
