# The textbook's Kalman filter, with the smoother of Bryson and Frazier.
#
# It is all matrix products, and several times as fast as rotating square roots. But it subtracts covariances, which
# loses digits under vague priors and precise sensors. So each variance is compared with the terms that it came from, and
# the pass gives up if too little of them is left.
#
# A frame is a vector z = M s + (a map of the known numbers) + noise, where s is the last state. Its rows are
#
#     the next state, and then any other rows that the caller wants: together, the *kept* rows
#     the values, which are observed one at a time, from the last to the first
#
# The backward pass carries the gradient r of the later frames' log-likelihood with respect to the mean of z, and its
# curvature N. A filtered mean m and covariance P are then smoothed to m + P r and P - P N P.
#
# Means and gradients have a row for each twin, so that twins fill the lanes of a vector.

cdef double LEAST_LEFT = 1e-6  # of a variance's terms. It then has ten of its sixteen digits.
cdef Py_ssize_t MOST_TWINS = 256


@cython.final
cdef class CovarianceKalman(Pass):
    """The pass in covariance form."""
    cdef Py_ssize_t states, kept, size, height, knowns
    cdef Py_ssize_t count  # of the twins that are running
    cdef double weight  # of them all
    cdef bint smooths
    cdef const Py_ssize_t[::1] chosen, copies, outputs, counted, summed
    cdef const double[:, ::1] values
    cdef const double[:, :] known
    cdef Matrix of_known, of_state, of_state_transposed, of_state_squared, noise  # each system's, side by side
    cdef Matrix covariances, gains, reciprocals, means  # for each frame that is remembered
    cdef Matrix zero, joint, work, curvature, pulled, smoothed, rows, gradients, inputs
    cdef double* variances  # of the state, before the last values were observed
    cdef double* terms  # for each row, the size of the terms of its variance
    cdef double* scratch
    cdef object noise_maps

    def __init__(self, maps, copies, outputs, values, known, bounds, chosen, kinds, bint smooths):
        """`maps` are (systems, rows, known numbers + states + noises), and `outputs` are the kept rows to report. The
        other arguments are those of `Systems` and `Kalman`."""
        Pass.__init__(self, bounds, kinds)
        cdef list memory = self.memory
        self.copies, self.outputs, self.values, self.known, self.chosen = copies, outputs, values, known, chosen
        self.states, self.size, self.height, self.knowns = len(copies), values.shape[1], maps.shape[1], known.shape[1]
        self.kept, self.smooths = self.height - self.size, smooths
        if not len(values) == len(known) == len(chosen) == len(kinds) == bounds[len(bounds) - 1] or self.kept < self.states:
            raise ValueError("the maps, values, known numbers and bounds do not fit together")
        of_state, self.noise_maps = maps[:, :, self.knowns:self.knowns + self.states], maps[:, :, self.knowns + self.states:]
        self.of_known, self.of_state = stacked(memory, maps[:, :, :self.knowns]), stacked(memory, of_state)
        self.of_state_transposed, self.of_state_squared = stacked(memory, of_state.mT), stacked(memory, of_state * of_state)
        self.noise = stacked(memory, self.noise_maps @ self.noise_maps.mT)
        self.make_room()

    cdef make_room(self):
        cdef list memory = self.memory
        cdef Py_ssize_t height = self.height, frames = 2, most_means = 1, most_twins = 1
        cdef Twins twins = Twins(0, 0, 0, 0, False)
        self.most_twins = MOST_TWINS
        while self.next_twins(&twins):
            if self.smooths:
                frames = max(frames, twins.length + 1)
            most_twins = max(most_twins, twins.count)
            most_means = max(most_means, (twins.length + 1 if self.smooths else 2) * twin_stride(twins.count))
        self.covariances = new_matrix(memory, self.kept, frames * self.kept)
        self.gains, self.reciprocals = new_matrix(memory, height, frames * self.size), new_matrix(memory, self.size, frames)
        self.means = new_matrix(memory, padded(height), most_means)
        self.zero = Matrix(new_matrix(memory, max(height, most_twins), 1).data, 0)
        self.joint, self.curvature = new_matrix(memory, height, height), new_matrix(memory, height, height)
        self.work, self.pulled = new_matrix(memory, height, self.states), new_matrix(memory, height, self.states)
        self.smoothed = new_matrix(memory, self.kept, self.kept)
        self.rows, self.gradients = new_matrix(memory, most_twins, padded(height)), new_matrix(memory, most_twins, padded(height))
        self.inputs = new_matrix(memory, most_twins, self.knowns)
        self.variances, self.terms = new_matrix(memory, height, 1).data, new_matrix(memory, height, 1).data
        self.scratch = new_matrix(memory, max(self.moment_count(), most_twins), 1).data

    def run(self, Results results=None):
        """Score, and filter or smooth into `results`. Returns whether all kept its digits; if not, it is all void."""
        cdef Twins twins = Twins(0, 0, 0, 0, False)
        cdef bint is_sound = True
        with nogil:
            while is_sound and self.next_twins(&twins):
                self.count = twins.count
                self.means.stride = self.rows.stride = self.gradients.stride = self.inputs.stride = twin_stride(twins.count)
                is_sound = self.forward(twins, results) and (not self.smooths or self.backward(twins, results))
        return is_sound and np.isfinite(self.log_likelihoods).all()

    def sums(self, counted, Py_ssize_t repeats, weights):
        """Score and smooth, and return the summed second moments of (known, state, noise), or None if digits were lost.

        Each system has `repeats` sums, and `counted` says to which of them all each frame adds. The pass sums the
        gradient r in place of the noise, whose mean is (its map)' r and whose covariance is I - (its map)' N (its map).
        """
        cdef Py_ssize_t at_state = padded(self.height), at_known = at_state + padded(self.states)
        cdef Py_ssize_t start = self.knowns + self.states
        cdef Results results = Results(len(self.noise_maps) * repeats, self.moment_count(), weights)
        order = np.array([*range(at_known, at_known + self.knowns), *range(at_state, at_state + self.states), *range(self.height)])
        self.counted, self.summed = counted, np.sort(order)
        if not self.run(results):
            return None
        sums, noises = results.sums[:, order[:, None], order], self.noise_maps.shape[2]
        change = np.zeros((len(sums), start + self.height, start + noises))
        change[:, :start, :start], change[:, start:, start:] = np.eye(start), self.noise_maps.repeat(repeats, axis=0)
        found = change.mT @ sums @ change
        found[:, start:, start:] += sums[:, :1, :1] * np.eye(noises)  # The first known number is 1, so that is the count.
        return found

    cdef inline Py_ssize_t moment_count(self) noexcept nogil:
        return padded(self.height) + padded(self.states) + self.knowns

    cdef inline Py_ssize_t slot(self, Py_ssize_t taken) noexcept nogil:
        return taken if self.smooths else taken & 1

    cdef inline Matrix covariance_after(self, Py_ssize_t taken) noexcept nogil:
        """The filtered covariance of the kept rows, after so many frames."""
        return corner(self.covariances, 0, self.slot(taken) * self.kept)

    cdef inline Matrix means_after(self, Py_ssize_t taken) noexcept nogil:
        """Their filtered means, followed by the last frame's standardised innovations."""
        return corner(self.means, 0, self.slot(taken) * padded(self.height))

    cdef inline Matrix gains_of(self, Py_ssize_t t) noexcept nogil:
        """For each value, the covariance of its standardised innovation with the rows above it."""
        return corner(self.gains, 0, self.slot(t) * self.size)

    cdef inline double* reciprocals_of(self, Py_ssize_t t) noexcept nogil:
        """For each value, 1 / its innovation's deviation; 0 if it is missing."""
        return column(self.reciprocals, self.slot(t))

    cdef inline void apply(self, Matrix out, Matrix start, Matrix map, Matrix given, Py_ssize_t rows, Py_ssize_t count) noexcept nogil:
        """For each twin: out = start + map @ given. A twin gets the same digits as it would alone."""
        if self.count > 1:
            product(out, start, 1, given, transposed(map), self.count, count, rows)
        else:
            product(out, start, 1, map, as_it_is(given), rows, count, 1)

    cdef inline void read(self, Matrix out, Entries frames, Py_ssize_t size, Twins twins, Py_ssize_t t) noexcept nogil:
        """Take each twin's frame t out of a (frames, size) array."""
        cdef Py_ssize_t i, twin
        for i in range(size):
            for twin in range(twins.count):
                column(out, i)[twin] = frames.data[(twins.first + twin * twins.length + t) * frames.down + i * frames.across]

    cdef inline void read_known(self, Twins twins, Py_ssize_t t) noexcept nogil:
        cdef Py_ssize_t down = self.known.strides[0] // sizeof(double), across = self.known.strides[1] // sizeof(double)
        self.read(self.inputs, Entries(&self.known[0, 0], down, across), self.knowns, twins, t)

    cdef int forward(self, Twins twins, Results results) except -1 nogil:
        """Returns whether the variances kept their digits."""
        cdef Py_ssize_t t
        clear(self.covariances.data, self.kept * self.covariances.stride)
        clear(self.means.data, padded(self.height) * self.means.stride)
        clear(self.variances, self.states)
        for t in range(twins.length):
            if not self.update_covariance(twins.first + t, t):
                return False
            self.update_means(twins, t)
            if results is not None and not self.smooths:
                self.report(twins, t, self.means_after(t + 1), self.covariance_after(t + 1), results)
            spend(&self.spent, self.height * self.height * (self.height + twins.count) // 8 + 16)
        return True

    cdef bint update_covariance(self, Py_ssize_t frame, Py_ssize_t t) noexcept nogil:
        """Predict the covariance of z, and condition it on the values. Returns whether the variances kept their digits."""
        cdef Py_ssize_t system = self.chosen[frame], n = self.states, height = self.height, i, j, row
        cdef Matrix of_state = corner(self.of_state, 0, system * n), noise = corner(self.noise, 0, system * height)
        cdef Matrix gains = self.gains_of(t), after = self.covariance_after(t + 1)
        cdef double* reciprocals = self.reciprocals_of(t)
        cdef double* own
        product(self.work, self.zero, 1, of_state, as_it_is(self.covariance_after(t)), height, n, n)
        product(self.joint, noise, 1, self.work, transposed(of_state), height, n, height, True)
        multiply(self.terms, corner(self.of_state_squared, 0, system * n), self.variances, n, padded(height))
        for i in range(n):
            self.variances[i] = column(self.joint, i)[i]
        for i in reversed(range(self.size)):
            row, own, reciprocals[i] = self.kept + i, column(self.joint, self.kept + i), 0
            if not isnan(self.values[frame, i]):
                for j in range(i + 1, self.size):
                    self.scratch[j] = -column(gains, j)[row]
                multiply(own, corner(gains, 0, i + 1), self.scratch + i + 1, self.size - i - 1, padded(row + 1), True)
                if not own[row] > LEAST_LEFT * (self.terms[row] + column(noise, row)[row]):
                    return False
                reciprocals[i] = 1 / sqrt(own[row])
            scale(column(gains, i), reciprocals[i], own, padded(row + 1))
        product(after, self.joint, -1, gains, transposed(gains), self.kept, self.size, self.kept, True)
        mirror(after, self.kept)
        for i in range(self.kept):
            if i < n and self.is_observed(frame, i):
                self.variances[i] = 0
                for j in range(self.kept):
                    column(after, i)[j] = column(after, j)[i] = 0
            elif not column(after, i)[i] >= LEAST_LEFT * (self.terms[i] + column(noise, i)[i]):
                return False
        return True

    cdef inline bint is_observed(self, Py_ssize_t frame, Py_ssize_t state) noexcept nogil:
        """Whether an entry of the next state is one of the frame's values, and so has no variance."""
        return self.copies[state] >= 0 and not isnan(self.values[frame, self.copies[state]])

    cdef void update_means(self, Twins twins, Py_ssize_t t) noexcept nogil:
        """Predict the means of z, move them by the innovations, and add the frame's log density to the scores."""
        cdef Py_ssize_t frame = twins.first + t, system = self.chosen[frame], i, twin
        cdef Matrix after = self.means_after(t + 1), gains = self.gains_of(t), values = corner(after, 0, self.kept)
        cdef Matrix rows = self.rows, observed = self.gradients
        cdef const double* reciprocals = self.reciprocals_of(t)
        cdef double* scores = &self.scores[twins.sequence]
        cdef double* innovations
        cdef double reciprocal, log_peak
        self.read_known(twins, t)
        self.read(observed, Entries(&self.values[0, 0], self.size, 1), self.size, twins, t)
        self.apply(rows, self.zero, corner(self.of_known, 0, system * self.knowns), self.inputs, self.height, self.knowns)
        self.apply(rows, rows, corner(self.of_state, 0, system * self.states), self.means_after(t), self.height, self.states)
        for i in reversed(range(self.size)):
            if reciprocals[i] == 0:
                continue
            reciprocal, innovations, log_peak = reciprocals[i], column(values, i), log(reciprocals[i]) - 0.5 * LOG_TWO_PI
            for twin in range(twins.count):
                innovations[twin] = (column(observed, i)[twin] - column(rows, self.kept + i)[twin]) * reciprocal
                scores[twin] += log_peak - 0.5 * innovations[twin] * innovations[twin]
            self.apply(rows, rows, corner(gains, 0, i), corner(values, 0, i), self.kept + i, 1)
        memcpy(after.data, rows.data, self.kept * rows.stride * sizeof(double))
        for i in range(self.states):
            if self.is_observed(frame, i):
                memcpy(column(after, i), column(observed, self.copies[i]), twins.count * sizeof(double))

    cdef int backward(self, Twins twins, Results results) except -1 nogil:
        """Returns whether the variances kept their digits."""
        cdef Py_ssize_t t, twin, system, n = self.states
        cdef Matrix of_state, back
        self.weight = 0
        if results.summing:
            for twin in range(twins.count):
                self.weight += results.weights[twins.sequence + twin]
        clear(self.curvature.data, self.height * self.curvature.stride)
        clear(self.gradients.data, padded(self.height) * self.gradients.stride)
        self.smooth(twins.length)
        for t in reversed(range(twins.length)):
            system = self.chosen[twins.first + t]
            of_state, back = corner(self.of_state, 0, system * n), corner(self.of_state_transposed, 0, system * self.height)
            if not results.summing:
                self.report(twins, t, self.means_after(t + 1), self.smoothed, results)
            self.add_values(t)
            product(self.pulled, self.zero, 1, self.curvature, as_it_is(of_state), self.height, self.height, n)
            if results.summing:
                self.count_curvature(twins, t, results)
            product(self.curvature, self.zero, 1, back, as_it_is(self.pulled), n, self.height, n, True)
            mirror(self.curvature, n)
            self.apply(self.rows, self.zero, back, self.gradients, n, self.height)
            self.rows, self.gradients = self.gradients, self.rows
            if not self.smooth(t):
                return False
            if results.summing:
                self.count_moments(twins, t, results)
            spend(&self.spent, self.height * self.height * (self.height + twins.count) // 4 + 16)
        return True

    cdef void add_values(self, Py_ssize_t t) noexcept nogil:
        """Extend the gradients and the curvature from the next state to all the rows of z, a value at a time."""
        cdef Matrix gains = self.gains_of(t), innovations = self.means_after(t + 1), gradients = self.gradients
        cdef const double* reciprocals = self.reciprocals_of(t)
        cdef Py_ssize_t i, j, row, twin
        cdef double reciprocal
        cdef double* own
        clear(column(gradients, self.states), (self.height - self.states) * gradients.stride)
        for i in range(self.size):
            row, reciprocal = self.kept + i, reciprocals[i]
            own = column(self.curvature, row)
            if reciprocal == 0:
                clear(own, row + 1)
            else:
                multiply(own, self.curvature, column(gains, i), row, padded(row))
                scale(own, -reciprocal, own, padded(row))
                own[row] = reciprocal * (reciprocal - dot(column(gains, i), own, row))
                if self.count > 1:
                    multiply(self.scratch, gradients, column(gains, i), row, gradients.stride)
                else:
                    self.scratch[0] = dot(column(gains, i), gradients.data, row)
                for twin in range(self.count):
                    column(gradients, row)[twin] = reciprocal * (column(innovations, row)[twin] - self.scratch[twin])
            for j in range(row):
                column(self.curvature, j)[row] = own[j]

    cdef bint smooth(self, Py_ssize_t taken) noexcept nogil:
        """Smooth the kept rows' means in place, and their covariance into `smoothed`. Returns whether it kept its digits."""
        cdef Matrix filtered = self.covariance_after(taken), means = self.means_after(taken)
        cdef Py_ssize_t i, n = self.states
        cdef double terms = 1
        if self.count > 1:
            self.apply(means, means, filtered, self.gradients, self.kept, n)
        else:  # Whole vectors would reach into the innovations.
            multiply(self.scratch, filtered, self.gradients.data, n, filtered.stride)
            for i in range(self.kept):
                means.data[i] += self.scratch[i]
        product(self.work, self.zero, 1, filtered, as_it_is(self.curvature), self.kept, n, n)
        product(self.smoothed, filtered, -1, self.work, as_it_is(filtered), self.kept, n, self.kept, True)
        mirror(self.smoothed, self.kept)
        for i in range(n):
            terms += column(filtered, i)[i] * column(self.curvature, i)[i]
        for i in range(self.kept):
            if not column(self.smoothed, i)[i] >= LEAST_LEFT * terms * column(filtered, i)[i]:
                return False
        return True

    cdef void report(self, Twins twins, Py_ssize_t t, Matrix means, Matrix covariance, Results results) noexcept nogil:
        cdef Py_ssize_t i, j, twin, size = self.outputs.shape[0]
        cdef const Py_ssize_t* outputs = &self.outputs[0] if size else NULL
        cdef double* out
        for i in range(size):
            out = &results.frame_means[twins.first + t, i]
            for twin in range(twins.count):
                out[twin * twins.length * size] = column(means, outputs[i])[twin]
            if twins.writes:
                out = &results.frame_covariances[twins.first + t, i, 0]
                for j in range(size):
                    out[j] = column(covariance, outputs[i])[outputs[j]]

    cdef void count_curvature(self, Twins twins, Py_ssize_t t, Results results) noexcept nogil:
        """Add what stands for the noise's covariance, and for that of the noise with the last state."""
        cdef Matrix sums = results.sums_of(self.counted[twins.first + t]), across = corner(sums, 0, padded(self.height))
        cdef Py_ssize_t i
        for i in range(self.height):
            add(column(sums, i), -self.weight, column(self.curvature, i), padded(i + 1))
        product(across, across, -self.weight, self.pulled, as_it_is(self.covariance_after(t)), self.height, self.states, self.states)

    cdef void count_moments(self, Twins twins, Py_ssize_t t, Results results) noexcept nogil:
        """Add the last state's smoothed covariance, and the products of the means. `rows` has the frame's gradients."""
        cdef Py_ssize_t counted = self.counted[twins.first + t], at_state = padded(self.height), i, j, twin
        cdef const double* weights = &results.weights[twins.sequence]
        cdef Matrix sums = results.sums_of(counted)
        for i in range(self.states):
            add(column(sums, at_state + i) + at_state, self.weight, column(self.smoothed, i), padded(i + 1))
        self.read_known(twins, t)
        if twins.count < LANES:
            for twin in range(twins.count):
                for i in range(self.summed.shape[0]):
                    self.scratch[self.summed[i]] = self.moment(i, t)[twin]
                results.count_mean(counted, weights[twin], self.scratch)
            return
        for i in range(self.summed.shape[0]):
            for twin in range(twins.count):
                self.scratch[twin] = weights[twin] * self.moment(i, t)[twin]
            for j in range(i + 1):
                column(sums, self.summed[i])[self.summed[j]] += dot(self.scratch, self.moment(j, t), twins.count)

    cdef inline const double* moment(self, Py_ssize_t number, Py_ssize_t t) noexcept nogil:
        """The twins' values of one of the numbers whose products are summed: gradients, last state, known numbers."""
        if number < self.height:
            return column(self.rows, number)
        if number < self.height + self.states:
            return column(self.means_after(t), number - self.height)
        return column(self.inputs, number - self.height - self.states)


cdef inline Py_ssize_t twin_stride(Py_ssize_t count) noexcept nogil:
    """A lone sequence's numbers lie side by side, and so fill the lanes themselves."""
    return padded(count) if count > 1 else 1
