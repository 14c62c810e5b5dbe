# The collapsing filter and smoother, for frames whose systems depend on hidden discrete nodes.
#
# The belief has one Gaussian for each state of the discrete frontier. Each arc takes its source's Gaussian through a
# Kalman step, and the arcs into one target are then merged into the Gaussian with the same mean and covariance. That
# is Kim's filter, also called GPB2.
#
# Kim's smoother lets later frames inform a discrete state only through the next discrete state. Here they also do so
# through the continuous one: what smoothing has changed in a target's Gaussian is read as one more observation, which
# reweighs and moves each arc into it. That is one backward pass of expectation propagation.
#
# That observation also reweighs the target itself, by how much likelier it is under the arcs than under their merged
# Gaussian. Otherwise, weight that has strayed into a tail which only the merged Gaussian has would stay there, and be
# carried further from the data in each frame. Weight moves only within a *group* of states, which differ only in earlier
# frames' modes, so that neighbouring frames still agree on the marginals that they share.

cdef double NEGLIGIBLE = -700  # an arc with a lower log posterior is left out of the backward pass
cdef double NARROWEST = 1e-24  # the least share of a filtered variance that smoothing leaves


cdef struct Component:
    double* log_weight
    double* mean
    Matrix root


cdef inline double log_sum(double a, double b) noexcept nogil:
    if a < b:
        a, b = b, a
    return a if b == -INFINITY else a + log1p(exp(b - a))


@cython.final
cdef class Switching:
    """One pass over some sequences. Afterwards `log_likelihoods` and `first_impossible` have an entry for each, and
    `exact` says whether its merges lost nothing."""
    cdef Systems systems
    cdef const Py_ssize_t[::1] sources, targets, groups, contexts
    cdef const Py_ssize_t[:, ::1] chosen
    cdef const double[:, ::1] scores
    cdef Py_ssize_t arcs, count, size, stride, spent
    cdef Matrix beliefs, smoothed  # a column for each state in each frame that is kept: log weight, mean and root
    cdef Matrix matrices, rows, innovations, arc_beliefs  # a column for each arc
    cdef Step* steps
    cdef double[::1] log_weights, totals, group_weights, group_totals
    cdef Matrix axes, messages, work, covariance, mixed, merging, arc_root, precision, vectors
    cdef double[:, ::1] shares, predictions
    cdef double[:, :, ::1] all_innovations, all_reciprocals
    cdef Py_ssize_t[:, ::1] best_arcs
    cdef bint keeps_best, keeps_innovations
    cdef list memory
    cdef readonly object log_likelihoods, first_impossible, exact

    def __init__(self, Systems systems, sources, targets, groups, chosen, contexts, scores):
        """Arcs lead between states, and `groups` has each state's group. In frame t, arc a has the system
        chosen[contexts[t], a], and scores[t, a] is the logarithm of all its other factors."""
        cdef Py_ssize_t n = systems.states, count = len(groups), arc, sequences = systems.bounds.shape[0] - 1
        cdef Py_ssize_t kept = np.diff(systems.bounds).max() + 1 if systems.smooths else 2
        self.systems, self.sources, self.targets, self.count, self.arcs = systems, sources, targets, count, len(sources)
        self.chosen, self.contexts, self.scores, self.size, self.stride = chosen, contexts, scores, n, padded(n)
        if scores.shape != (systems.values.shape[0], self.arcs) or chosen.shape[1] != self.arcs:
            raise ValueError("the arcs, their systems and their scores do not fit together")
        self.memory = memory = []
        self.beliefs = new_matrix(memory, (n + 1) * self.stride + 1, kept * count)
        self.smoothed = new_matrix(memory, (n + 1) * self.stride + 1, 2 * count)
        self.arc_beliefs = new_matrix(memory, (n + 1) * self.stride + 1, self.arcs)
        self.matrices = new_matrix(memory, systems.step_size(), self.arcs)
        self.rows, self.innovations = new_matrix(memory, systems.height, self.arcs), new_matrix(memory, systems.size, self.arcs)
        self.steps = <Step*> new_matrix(memory, sizeof(Step) // sizeof(double) + 1, self.arcs).data
        for arc in range(self.arcs):
            self.steps[arc] = systems.step_in(column(self.matrices, arc))
        self.log_weights, self.totals = np.empty(self.arcs), np.empty(count)
        self.groups, self.group_weights, self.group_totals = groups, np.empty(groups.max() + 1), np.empty(groups.max() + 1)
        self.axes, self.messages = new_matrix(memory, n, count * n), new_matrix(memory, n, count * 3)
        self.work = new_matrix(memory, systems.carried(), systems.width)
        self.covariance = new_matrix(memory, systems.outputs, systems.outputs)
        self.mixed = new_matrix(memory, systems.outputs, systems.outputs + 2)
        self.merging, self.precision = new_matrix(memory, n, 2 * n + 1), new_matrix(memory, n, 2 * n)
        self.arc_root, self.vectors = new_matrix(memory, n, n), new_matrix(memory, n, 3)
        self.log_likelihoods, self.first_impossible = np.zeros(sequences), np.full(sequences, -1, np.intp)
        self.exact = np.ones(sequences, np.uint8)

    def run(self, Results results=None, start=None):
        """Score, and filter or smooth into `results`. Returns the (frames, arcs) posteriors, if there are results.

        `start` is a belief, as `last_belief` gives it.
        """
        self.shares = None if results is None else np.zeros_like(self.scores)
        self.passes(results, start)
        return None if results is None else np.asarray(self.shares)

    def predict(self):
        """For each frame and arc: the log weight of its source, and each value's innovation and reciprocal deviation."""
        shape = self.scores.shape[0], self.arcs, self.systems.size
        self.keeps_innovations, self.predictions = True, np.full(shape[:2], -np.inf)
        self.all_innovations, self.all_reciprocals = np.zeros(shape), np.zeros(shape)
        self.passes(None, None)
        return np.asarray(self.predictions), np.asarray(self.all_innovations), np.asarray(self.all_reciprocals)

    def best_path(self):
        """Each frame's arc, from a pass that keeps the best arc into each state in place of merging."""
        self.keeps_best, self.best_arcs = True, np.zeros((self.scores.shape[0], self.count), np.intp)
        self.passes(None, None)
        return np.asarray(self.best_arcs)[:, 0].copy()

    def last_belief(self):
        """After filtering one sequence: the states' log probabilities, their means, and their roots."""
        cdef double[:, ::1] numbers = <double[:self.count, :self.beliefs.stride]> self.belief(self.scores.shape[0], 0).mean
        blocks = np.array(numbers)[:, :(self.size + 1) * self.stride].reshape(self.count, self.size + 1, self.stride)
        log_weights = np.array(numbers[:, (self.size + 1) * self.stride])
        return log_weights, blocks[:, 0, :self.size], blocks[:, 1:, :self.size].mT

    cdef passes(self, Results results, start):
        cdef double[::1] scores = self.log_likelihoods
        cdef Py_ssize_t[::1] impossible = self.first_impossible
        cdef unsigned char[::1] exact = self.exact
        cdef Py_ssize_t sequence
        for sequence in range(scores.shape[0]):
            self.begin(start)
            with nogil:
                self.forward(sequence, results, &scores[sequence], &impossible[sequence], &exact[sequence])
                if impossible[sequence] < 0 and self.systems.smooths:
                    self.backward(sequence, results, exact[sequence])
                if impossible[sequence] < 0 and self.keeps_best:
                    scores[sequence] += self.trace_back(sequence)

    cdef begin(self, start):
        cdef Py_ssize_t state, i, c
        cdef const double[::1] log_weights
        cdef const double[:, :] means
        cdef const double[:, :, :] roots
        cdef Component belief
        clear(self.beliefs.data, self.count * self.beliefs.stride)
        for state in range(1, self.count):
            self.belief(0, state).log_weight[0] = -INFINITY
        if start is None:
            return
        log_weights, means, roots = start
        for state in range(self.count):
            belief = self.belief(0, state)
            belief.log_weight[0] = log_weights[state]
            for i in range(self.size):
                belief.mean[i] = means[state, i]
                for c in range(self.size):
                    column(belief.root, c)[i] = roots[state, i, c]

    cdef inline Component component(self, Matrix store, Py_ssize_t number) noexcept nogil:
        cdef double* data = column(store, number)
        return Component(data + (self.size + 1) * self.stride, data, Matrix(data + self.stride, self.stride))

    cdef inline Component belief(self, Py_ssize_t taken, Py_ssize_t state) noexcept nogil:
        """The filtered belief after `taken` frames of the sequence."""
        return self.component(self.beliefs, (taken if self.systems.smooths else taken % 2) * self.count + state)

    cdef inline Component later(self, Py_ssize_t taken, Py_ssize_t state) noexcept nogil:
        """The smoothed belief about the u of that filtered one."""
        return self.component(self.smoothed, taken % 2 * self.count + state)

    cdef inline Component after(self, Py_ssize_t arc) noexcept nogil:
        """The filtered belief that an arc leads to."""
        cdef double* mean = column(self.rows, arc) + self.systems.at_state
        return Component(&self.log_weights[arc], mean, self.systems.next_root(&self.steps[arc]))

    cdef int step_all(self, Py_ssize_t frame, Py_ssize_t taken) except -1 nogil:
        """Take each arc's Kalman step, and set its log weight."""
        cdef Py_ssize_t arc, system
        cdef Component source
        for arc in range(self.arcs):
            source, system = self.belief(taken, self.sources[arc]), self.chosen[self.contexts[frame], arc]
            self.log_weights[arc] = source.log_weight[0] + self.scores[frame, arc]
            if self.log_weights[arc] == -INFINITY and not (self.keeps_innovations and source.log_weight[0] > -INFINITY):
                continue
            self.systems.rotate(&self.steps[arc], system, source.root, frame)
            self.log_weights[arc] += self.systems.update(
                &self.steps[arc], system, source.mean, frame, column(self.rows, arc), column(self.innovations, arc))
            if isnan(self.log_weights[arc]):
                self.log_weights[arc] = -INFINITY
            if self.keeps_innovations:
                self.keep_innovations(frame, arc, source.log_weight[0])
        return spend(&self.spent, self.arcs * (16 + self.systems.step_size() * self.systems.width // 8))

    cdef void keep_innovations(self, Py_ssize_t frame, Py_ssize_t arc, double log_weight) noexcept nogil:
        cdef Py_ssize_t i
        self.predictions[frame, arc] = log_weight
        for i in range(self.systems.size):
            if self.steps[arc].reciprocals[i] != 0:
                self.all_reciprocals[frame, arc, i] = self.steps[arc].reciprocals[i]
                self.all_innovations[frame, arc, i] = column(self.innovations, arc)[i]

    cdef int forward(
        self, Py_ssize_t sequence, Results results, double* score, Py_ssize_t* impossible, unsigned char* exact
    ) except -1 nogil:
        cdef Py_ssize_t first = self.systems.bounds[sequence], taken, arc, state
        cdef double total
        cdef Component target
        for taken in range(self.systems.bounds[sequence + 1] - first):
            self.step_all(first + taken, taken)
            for state in range(self.count):
                self.belief(taken + 1, state).log_weight[0] = -INFINITY
            for arc in range(self.arcs):
                if self.log_weights[arc] == -INFINITY:
                    continue
                target = self.belief(taken + 1, self.targets[arc])
                if target.log_weight[0] > -INFINITY and not self.is_same(target, self.after(arc)):
                    exact[0] = False
                if not self.keeps_best:
                    self.merge(target, self.after(arc))
                elif self.log_weights[arc] > target.log_weight[0]:
                    self.assign(target, self.after(arc))
                    self.best_arcs[first + taken, self.targets[arc]] = arc
            total = -INFINITY
            for state in range(self.count):
                total = log_sum(total, self.belief(taken + 1, state).log_weight[0])
            score[0] += total
            if total == -INFINITY:
                impossible[0] = taken
                return 0
            for state in range(self.count):
                self.belief(taken + 1, state).log_weight[0] -= total
            if results is not None and not self.systems.smooths:
                self.report_filtered(first + taken, total, results)
        return 0

    cdef double trace_back(self, Py_ssize_t sequence) noexcept nogil:
        """Put the best path's arcs into the first column of `best_arcs`. Returns its last state's log weight."""
        cdef Py_ssize_t first = self.systems.bounds[sequence], length = self.systems.bounds[sequence + 1] - first
        cdef Py_ssize_t frame, state = 0, other
        for other in range(self.count):
            if self.belief(length, other).log_weight[0] > self.belief(length, state).log_weight[0]:
                state = other
        cdef double log_weight = self.belief(length, state).log_weight[0]
        for frame in reversed(range(first, first + length)):
            self.best_arcs[frame, 0] = self.best_arcs[frame, state]
            state = self.sources[self.best_arcs[frame, 0]]
        return log_weight

    cdef bint is_same(self, Component one, Component other) noexcept nogil:
        cdef Py_ssize_t i, c
        for i in range(self.size):
            if one.mean[i] != other.mean[i]:
                return False
            for c in range(i + 1):
                if column(one.root, c)[i] != column(other.root, c)[i]:
                    return False
        return True

    cdef void assign(self, Component out, Component new) noexcept nogil:
        cdef Py_ssize_t c
        out.log_weight[0] = new.log_weight[0]
        copy(out.mean, new.mean, self.stride)
        for c in range(self.size):
            copy(column(out.root, c), column(new.root, c), self.stride)

    cdef void merge(self, Component out, Component new) noexcept nogil:
        """Replace `out` by the Gaussian with the weight, mean and covariance of the two together."""
        cdef Py_ssize_t c, n = self.size
        cdef double total = log_sum(out.log_weight[0], new.log_weight[0]), old_share, new_share
        cdef double* gap = column(self.merging, 2 * n)
        if out.log_weight[0] == -INFINITY:
            self.assign(out, new)
            return
        old_share, new_share = exp(out.log_weight[0] - total), exp(new.log_weight[0] - total)
        out.log_weight[0] = total
        if self.is_same(out, new):
            return
        copy(gap, new.mean, self.stride)
        add(gap, -1, out.mean, self.stride)
        add(out.mean, new_share, gap, self.stride)
        scale(gap, sqrt(old_share * new_share), gap, self.stride)
        for c in range(n):
            scale(column(self.merging, c), sqrt(old_share), column(out.root, c), self.stride)
            scale(column(self.merging, n + c), sqrt(new_share), column(new.root, c), self.stride)
        self.systems.rotator.triangulate(self.merging, n, 2 * n + 1, self.stride)
        copy(out.root.data, self.merging.data, n * self.stride)

    cdef void report_filtered(self, Py_ssize_t frame, double total, Results results) noexcept nogil:
        cdef Py_ssize_t arc
        cdef double mixed = 0, share
        make_identity(self.arc_root, self.size)
        for arc in range(self.arcs):
            share = self.shares[frame, arc] = exp(self.log_weights[arc] - total)
            if share > 0:
                self.systems.spread(&self.steps[arc], self.arc_root, self.work, self.covariance)
                mixed = self.mix(mixed, share, column(self.rows, arc) + self.systems.at_readout)
        self.report_mixed(frame, results)

    cdef inline void report_mixed(self, Py_ssize_t frame, Results results) noexcept nogil:
        results.write_mean(frame, column(self.mixed, self.systems.outputs))
        results.write_covariance(frame, self.mixed)

    cdef double mix(self, double weight, double share, const double* mean) noexcept nogil:
        """Add an arc's readout to `mixed`, which has the covariance and then the mean of those so far. Returns their
        new weight."""
        cdef Py_ssize_t c, size = self.systems.outputs, height = self.mixed.stride
        cdef double* gap = column(self.mixed, size + 1)
        cdef double new = share / (weight + share), old = weight / (weight + share)
        if weight == 0:
            clear(self.mixed.data, (size + 1) * height)
        copy(gap, mean, height)
        add(gap, -1, column(self.mixed, size), height)
        add(column(self.mixed, size), new, gap, height)
        for c in range(size):
            scale(column(self.mixed, c), old, column(self.mixed, c), height)
            add(column(self.mixed, c), new, column(self.covariance, c), height)
            add(column(self.mixed, c), old * new * gap[c], gap, height)
        return weight + share

    cdef int backward(self, Py_ssize_t sequence, Results results, bint exact) except -1 nogil:
        cdef Py_ssize_t first = self.systems.bounds[sequence], length = self.systems.bounds[sequence + 1] - first
        cdef Py_ssize_t taken, state, arc
        cdef Component later
        for state in range(self.count):
            later = self.later(length, state)
            later.log_weight[0] = self.belief(length, state).log_weight[0]
            clear(later.mean, self.stride)
            make_identity(later.root, self.size)
        for taken in reversed(range(length)):
            self.step_all(first + taken, taken)
            for state in range(self.count):
                self.totals[state] = self.later(taken, state).log_weight[0] = -INFINITY
                if self.later(taken + 1, state).log_weight[0] > -INFINITY:
                    self.make_message(state, self.later(taken + 1, state))
            for arc in range(self.arcs):
                state = self.targets[arc]
                if self.log_weights[arc] > -INFINITY and self.later(taken + 1, state).log_weight[0] > -INFINITY:
                    self.log_weights[arc] += self.observe_message(arc, self.belief(taken + 1, state))
                    self.totals[state] = log_sum(self.totals[state], self.log_weights[arc])
            if not exact and self.group_weights.shape[0] < self.count:
                self.reweigh_targets(taken + 1)
            self.smooth_arcs(sequence, taken, results)
        return 0

    cdef void reweigh_targets(self, Py_ssize_t taken) noexcept nogil:
        """Share each group's smoothed weight anew among its states, once `totals` has their messages' likelihoods."""
        cdef Py_ssize_t state, group
        cdef double* log_weight
        self.group_weights[:] = -INFINITY
        self.group_totals[:] = -INFINITY
        for state in range(self.count):
            group, log_weight = self.groups[state], self.later(taken, state).log_weight
            if log_weight[0] > -INFINITY:
                self.group_weights[group] = log_sum(self.group_weights[group], log_weight[0])
                log_weight[0] += self.totals[state] - self.belief(taken, state).log_weight[0] - self.merged_score(state)
                self.group_totals[group] = log_sum(self.group_totals[group], log_weight[0])
        for state in range(self.count):
            group, log_weight = self.groups[state], self.later(taken, state).log_weight
            if log_weight[0] > -INFINITY:
                log_weight[0] += self.group_weights[group] - self.group_totals[group]

    cdef double merged_score(self, Py_ssize_t state) noexcept nogil:
        """The log-likelihood of a state's message under its own merged Gaussian, in which u is standard normal."""
        cdef const double* centres = column(self.messages, 3 * state)
        cdef const double* precisions = centres + self.stride
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.size):
            total -= 0.5 * (centres[i] * centres[i] + log1p(precisions[i]))
        return total

    cdef void smooth_arcs(self, Py_ssize_t sequence, Py_ssize_t taken, Results results) noexcept nogil:
        """Share each target's posterior among its arcs, report them, and merge them into their sources."""
        cdef Py_ssize_t arc, state, system, frame = self.systems.bounds[sequence] + taken
        cdef double log_share, share, mixed = 0
        cdef double* means
        cdef Component own
        for arc in range(self.arcs):
            state, own = self.targets[arc], self.component(self.arc_beliefs, arc)
            log_share = self.log_weights[arc] - self.totals[state] + self.later(taken + 1, state).log_weight[0]
            if not log_share > NEGLIGIBLE:
                continue
            share = self.shares[frame, arc] = exp(log_share)
            means = column(self.rows, arc)
            self.systems.shift(&self.steps[arc], own.mean, means + self.systems.at_before)
            self.systems.spread(&self.steps[arc], own.root, self.work, self.covariance)
            self.merge(self.later(taken, self.sources[arc]), Component(&log_share, means + self.systems.at_before, self.work))
            if results.summing:
                system, share = self.chosen[self.contexts[frame], arc], share * results.weights[sequence]
                results.count_mean(system, share, means + self.systems.at_readout)
                results.count_covariance(system, share, self.covariance)
            else:
                mixed = self.mix(mixed, share, means + self.systems.at_readout)
        if not results.summing:
            self.report_mixed(frame, results)

    cdef void make_message(self, Py_ssize_t state, Component later) noexcept nogil:
        """Find the observation that turns a standard normal u into its smoothed belief.

        Along each principal axis, with the smoothed mean g, its log-likelihood is g (u - g) - precision (u - g)^2 / 2.
        A precision near 0 would put the observation far away, and let one wide, unlikely arc take everything. So the
        precision has a lower limit, and the variance that is then lacking is put back as `jitter` in the observation.
        """
        cdef Matrix axes = corner(self.axes, 0, state * self.size), message = corner(self.messages, 0, 3 * state)
        cdef Py_ssize_t i, c
        cdef double variance, centre, precision, jitter
        principal_axes(later.root, axes, self.size)
        for i in range(self.size):
            variance, centre = NARROWEST, dot(column(axes, i), later.mean, self.size)
            for c in range(self.size):
                variance += column(later.root, c)[i] * column(later.root, c)[i]
            precision = fmax(1 / variance - 1, fmax(fabs(centre), sqrt(fmax(variance - 1, 0))))
            jitter = sqrt(fmax(variance * (1 + precision) - 1, 0) * (1 + precision))
            column(message, 0)[i], column(message, 1)[i], column(message, 2)[i] = centre, precision, jitter

    cdef double observe_message(self, Py_ssize_t arc, Component target) noexcept nogil:
        """Set the smoothed belief about an arc's own next u, and return the log-likelihood of its target's message."""
        cdef Py_ssize_t i, c, n = self.size
        cdef Matrix axes = corner(self.axes, 0, self.targets[arc] * n), loadings = self.arc_root
        cdef const double* centres = column(self.messages, 3 * self.targets[arc])
        cdef const double* precisions = centres + self.stride
        cdef const double* jitters = precisions + self.stride
        cdef Component filtered = self.after(arc), own = self.component(self.arc_beliefs, arc)
        cdef double* used = column(self.vectors, 0)
        cdef double* solved = column(self.vectors, 1)
        cdef double* misses = column(self.vectors, 2)
        cdef double total = 0, miss
        # Along axis i of the target, u - g = misses[i] + loadings[:, i] @ (the arc's own u).
        for c in range(n):
            copy(used, column(filtered.root, c), self.stride)
            solve(target.root, used, solved, n)
            for i in range(n):
                column(loadings, i)[c] = dot(column(axes, i), solved, n)
        copy(used, filtered.mean, self.stride)
        add(used, -1, target.mean, self.stride)
        solve(target.root, used, solved, n)
        make_identity(self.precision, n)
        clear(used, self.stride)
        for i in range(n):
            misses[i] = dot(column(axes, i), solved, n) - centres[i]
            scale(column(self.precision, n + i), sqrt(precisions[i]), column(loadings, i), self.stride)
            add(used, centres[i] - precisions[i] * misses[i], column(loadings, i), self.stride)
        self.systems.rotator.triangulate(self.precision, n, 2 * n, self.stride)
        solve(self.precision, used, own.mean, n)
        solve_transposed(self.precision, own.mean, n)
        make_identity(self.merging, n)
        for i in range(n):
            miss = misses[i] + dot(column(loadings, i), own.mean, n)
            total += miss * (centres[i] - 0.5 * precisions[i] * miss) - 0.5 * own.mean[i] * own.mean[i]
            total -= log(column(self.precision, i)[i])
            solve_transposed(self.precision, column(self.merging, i), n)
            scale(used, jitters[i], column(loadings, i), self.stride)
            solve(self.precision, used, column(self.merging, n + i), n)
            solve_transposed(self.precision, column(self.merging, n + i), n)
        self.systems.rotator.triangulate(self.merging, n, 2 * n, self.stride)
        copy(own.root.data, self.merging.data, n * self.stride)
        return total
