# Where the readout goes.

cdef enum:
    GATHERED = 32  # frames whose products are added at once


@cython.final
cdef class Results:
    """It holds each frame's `means` and `covariances`. Or else it holds each system's `sums` of second moments, to
    which a sequence contributes with its weight."""
    cdef double[:, ::1] frame_means
    cdef double[:, :, ::1] frame_covariances, padded_sums
    cdef const double[::1] weights
    cdef Py_ssize_t size, waiting, waiting_system
    cdef Matrix gathered
    cdef double gathered_weights[GATHERED]
    cdef bint summing
    cdef list memory

    def __init__(self, Py_ssize_t count, Py_ssize_t size, weights=None, covariances=None):
        """It holds the moments of `size` numbers in `count` frames; or with `weights`, the sums of `count` systems.

        Where later frames all share the covariances of earlier ones, `covariances` says how many frames have their own.
        """
        self.size, self.summing, self.weights, self.memory = size, weights is not None, weights, []
        if self.summing:
            self.padded_sums = np.zeros((count, self.size, padded(self.size)))
            self.gathered = new_matrix(self.memory, self.size, GATHERED)
        else:
            self.frame_means = np.empty((count, self.size))
            self.frame_covariances = np.empty((covariances or count, self.size, self.size))

    @property
    def means(self):
        return np.asarray(self.frame_means)

    @property
    def covariances(self):
        return np.asarray(self.frame_covariances)

    @property
    def sums(self):
        self.add_gathered()
        lower = np.tril(np.asarray(self.padded_sums)[:, :, :self.size])
        return lower + np.tril(lower, -1).mT

    cdef inline Matrix sums_of(self, Py_ssize_t system) noexcept nogil:
        """Only what lies on and above the diagonal counts."""
        return Matrix(&self.padded_sums[system, 0, 0], padded(self.size))

    cdef inline void write_mean(self, Py_ssize_t frame, const double* mean) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.frame_means[frame, i] = mean[i]

    cdef inline void write_covariance(self, Py_ssize_t frame, Matrix covariance) noexcept nogil:
        cdef double* out = &self.frame_covariances[frame, 0, 0] if self.size else NULL
        cdef Py_ssize_t i, j
        for i in range(self.size):
            for j in range(self.size):
                out[i * self.size + j] = column(covariance, i)[j]

    cdef inline void count_covariance(self, Py_ssize_t system, double weight, Matrix covariance) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            add(&self.padded_sums[system, i, 0], weight, column(covariance, i), padded(i + 1))

    cdef inline void count_mean(self, Py_ssize_t system, double weight, const double* mean) noexcept nogil:
        if self.waiting == GATHERED or system != self.waiting_system:
            self.add_gathered()
        copy(column(self.gathered, self.waiting), mean, padded(self.size))
        self.gathered_weights[self.waiting], self.waiting_system = weight, system
        self.waiting += 1

    cdef void add_gathered(self) noexcept nogil:
        cdef double amounts[GATHERED]
        cdef Py_ssize_t i, k
        for i in range(self.size):
            for k in range(self.waiting):
                amounts[k] = self.gathered_weights[k] * column(self.gathered, k)[i]
            multiply(&self.padded_sums[self.waiting_system, i, 0], self.gathered, amounts, self.waiting, padded(i + 1), True)
        self.waiting = 0
