# One frame of a linear Gaussian model.
#
# The belief about the state is  s = mean + root @ u,  where u is standard normal. Everything in the next frame is
# linear in u and in that frame's standard noise e. So a matrix with a column for each of (u, e) describes it, with rows
#
#     values    the frame's nodes that have values
#     state     the next state
#     before    u itself, if the caller smooths
#     readout   whatever the caller wants to know
#
# Rotating the columns changes (u, e) into other independent standard normals. They are chosen to make the rows of the
# observed values, and then of the state, triangular. The columns then stand for
#
#     the innovations, which the observed values reveal;
#     the next u, whose rows of `state` are the next root;
#     the rest, on which nothing later depends.
#
# Filtering puts in the innovations. Smoothing also puts in what later frames say about the next u. No covariance is
# ever subtracted or inverted, so noise may be singular and priors vague.

cdef double LOG_TWO_PI = 1.8378770664093453
cdef double ROUNDING = 1e-13
cdef double AGREEMENT = 1e-9  # how nearly a value without noise must equal its prediction


cdef struct Step:
    Matrix matrix
    double* reciprocals  # for each observed value, 1 / its deviation given those before it; 0 if it has none
    Py_ssize_t seen  # the number of innovations
    double log_peak  # the log density if they are all 0


@cython.final
cdef class Systems:
    """The matrices of each system, and the frames to which they are applied."""
    cdef readonly Py_ssize_t size, states, outputs, knowns, width
    cdef Py_ssize_t at_state, at_before, at_readout, height
    cdef bint smooths
    cdef Matrix maps
    cdef const Py_ssize_t[::1] copies, noises, bounds
    cdef const double[:, ::1] values
    cdef const double[:, :] known
    cdef Rotator rotator
    cdef double* scratch
    cdef list memory

    def __init__(self, to_values, to_state, to_readout, copies, noises, values, known, bounds, bint smooths):
        """The three maps are (systems, rows, known numbers + states + noises): they act on (known, s, e).

        `copies` says which of the frame's values each entry of the state is, or -1, and `noises` which entry of e is
        each value's own. `values` has NaN for what is missing. Sequence i has the frames bounds[i]:bounds[i + 1].
        """
        self.copies, self.values, self.known, self.bounds, self.smooths = copies, values, known, bounds, smooths
        self.size, self.states, self.outputs = values.shape[1], len(copies), to_readout.shape[1]
        self.noises, self.knowns, self.width = noises, known.shape[1], to_values.shape[2] - known.shape[1]
        if not len(values) == len(known) == bounds[len(bounds) - 1] or (copies >= self.size).any():
            raise ValueError("the values, known numbers and bounds do not fit together")
        self.at_state = padded(self.size)
        self.at_before = self.at_state + padded(self.states)
        self.at_readout = self.at_before + (padded(self.states) if smooths else 0)
        self.height = self.at_readout + padded(self.outputs)
        maps = np.zeros((len(to_values), self.height, self.knowns + self.width))
        maps[:, :self.size] = to_values
        maps[:, self.at_state:self.at_state + self.states] = to_state
        maps[:, self.at_readout:self.at_readout + self.outputs] = to_readout
        self.memory = []
        self.maps = stacked(self.memory, maps)
        self.rotator = Rotator(self.width + 2 * self.states + 1)
        self.scratch = new_matrix(self.memory, self.width, 1).data

    cdef Py_ssize_t step_size(self) noexcept nogil:
        return self.width * self.height + padded(self.size)

    cdef Step step_in(self, double* memory) noexcept nogil:
        return Step(Matrix(memory, self.height), memory + self.width * self.height, 0, 0)

    cdef inline Matrix map_of(self, Py_ssize_t system) noexcept nogil:
        return corner(self.maps, 0, system * (self.knowns + self.width))

    cdef void rotate(self, Step* step, Py_ssize_t system, Matrix root, Py_ssize_t frame) noexcept nogil:
        """Fill and rotate a frame's matrix. It depends on which values are observed, but not on what they are."""
        cdef Matrix of_state = corner(self.map_of(system), 0, self.knowns), matrix = step.matrix
        cdef Matrix of_noise = corner(of_state, 0, self.states), rest
        cdef const double* values = &self.values[frame, 0]
        cdef Py_ssize_t i, c
        cdef double deviation
        for c in range(self.states):
            multiply(column(matrix, c), corner(of_state, 0, c), column(root, c) + c, self.states - c, self.height)
            if self.smooths:
                column(matrix, c)[self.at_before + c] = 1
        copy(column(matrix, self.states), of_noise.data, (self.width - self.states) * self.height)
        step.seen, step.log_peak = 0, 0
        for i in range(self.size):
            step.reciprocals[i] = 0
            if isnan(values[i]) or (column(of_noise, self.noises[i])[i] == 0 and self.is_determined(step, i)):
                continue
            deviation = self.rotator.gather(corner(matrix, 0, step.seen), i, self.width - step.seen, self.height)
            step.reciprocals[i] = 1 / deviation
            step.log_peak -= log(deviation) + 0.5 * LOG_TWO_PI
            step.seen += 1
        rest = corner(matrix, self.at_state, step.seen)
        for i in range(self.states):
            if self.copies[i] >= 0 and not isnan(values[self.copies[i]]):
                for c in range(self.width - step.seen):
                    column(rest, c)[i] = 0
        self.rotator.triangulate(rest, self.states, self.width - step.seen, self.height - self.at_state)

    cdef bint is_determined(self, const Step* step, Py_ssize_t row) noexcept nogil:
        """Whether the innovations so far leave nothing of a value's variance."""
        cdef double explained = 0, left = 0, entry
        cdef Py_ssize_t c
        for c in range(self.width):
            entry = column(step.matrix, c)[row]
            if c < step.seen:
                explained += entry * entry
            else:
                left += entry * entry
        return left <= ROUNDING * ROUNDING * explained

    cdef inline Matrix next_root(self, const Step* step) noexcept nogil:
        return corner(step.matrix, self.at_state, step.seen)

    cdef inline double update(
        self, const Step* step, Py_ssize_t system, const double* mean, Py_ssize_t frame, double* out, double* innovations
    ) noexcept nogil:
        """Write the filtered mean of every row into `out`, and return the frame's log density."""
        cdef Matrix maps = self.map_of(system)
        cdef const double* values = &self.values[frame, 0]
        cdef const double* gain = step.matrix.data
        cdef double squares = 0, innovation
        cdef Py_ssize_t i, top
        multiply(out, corner(maps, 0, self.knowns), mean, self.states, self.height)
        for i in range(self.knowns):
            add(out, self.known[frame, i], column(maps, i), self.height)
        for i in range(self.size):
            if step.reciprocals[i] != 0:
                innovation, top = (values[i] - out[i]) * step.reciprocals[i], i // LANES * LANES
                add(out + top, innovation, gain + top, self.height - top)
                squares += innovation * innovation
                gain += self.height
                if innovations:
                    innovations[i] = innovation
            elif fabs(values[i] - out[i]) > AGREEMENT * (1 + fabs(values[i])):
                return -INFINITY
        for i in range(self.states):
            if self.copies[i] >= 0 and not isnan(values[self.copies[i]]):
                out[self.at_state + i] = values[self.copies[i]]
        return step.log_peak - 0.5 * squares

    cdef inline Py_ssize_t carried(self) noexcept nogil:
        """The height of the rows `before` and `readout`, which are all that the backward pass needs."""
        return self.height - self.at_before

    cdef inline void shift(self, const Step* step, const double* later_mean, double* means) noexcept nogil:
        """Turn the filtered means of the carried rows into smoothed ones, given the smoothed mean of the next u."""
        multiply(means, corner(step.matrix, self.at_before, step.seen), later_mean, self.states, self.carried(), True)

    cdef void spread(self, const Step* step, Matrix later_root, Matrix work, Matrix covariance) noexcept nogil:
        """From the triangular root of the next u, write the readout's covariance. If the caller smooths, the first columns of
        `work` begin with the root of this u."""
        cdef Matrix unseen = corner(step.matrix, self.at_before, step.seen)
        cdef Py_ssize_t c, count = self.width - step.seen
        for c in range(self.states):
            multiply(column(work, c), corner(unseen, 0, c), column(later_root, c) + c, self.states - c, self.carried())
        for c in range(self.states, count):
            copy(column(work, c), column(unseen, c), self.carried())
        square(covariance, corner(work, self.at_readout - self.at_before, 0), self.outputs, count, self.scratch)
        if self.smooths:
            self.rotator.triangulate(work, self.states, count, padded(self.states))
