# Exact inference by the forward and backward recursions: scores, marginals, counts and sampled paths.

@cython.final
cdef class Exact(WholeFrontier):
    cdef Wide* trellis  # a row of alphas for each frame that is kept, after one for the frontier before them
    cdef Span* live  # for each row, the states of its frontier that are not zero
    cdef bint keeps_frames  # if not, the frames take turns in two rows
    cdef Py_ssize_t stride, capacity
    cdef Wide evidence  # p(all of a job's data)
    cdef const double[:, ::1] draws

    def score(self, frames, carry):
        cdef Py_ssize_t group
        self.prepare(frames, carry, False)
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, False)

    def filter(self, frames, carry):
        cdef Py_ssize_t group
        self.prepare(frames, carry, False)
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, True)

    def bind(self, frames, carry):
        """Take up arrays of one row each, and a carry, for all calls of `filter_frame`."""
        self.prepare(frames, carry, False)

    def filter_frame(self, Py_ssize_t t):
        """Filter what the bound arrays now hold as frame t. Returns the log-likelihood so far."""
        cdef int c
        if self.carry is None or self.stop != self.start + 1 or t < 0:
            raise ValueError("no single frame is bound")
        self.start, self.stop = t, t + 1
        for c in range(self.score_count + self.output_count):
            self.scores[c].first_frame = t
        self.go_forward(0, True)
        return self.log_likelihoods[0]

    def smooth(self, frames, carry, double[:, ::1] betas=None):
        """For pieces of a sequence, `betas` are a second carry: those after the frames, in any scale, and then before."""
        cdef Py_ssize_t group
        self.prepare(frames, carry, True)
        self.check_carry(betas)
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, False)
                if betas is not None:
                    self.take_betas(betas)
                self.go_backward()
                if betas is not None and self.start:
                    self.store_into(betas, self.numbers.beta, 0, self.program.frontier_size(self.start - 1))

    def sample(self, frames, carry, path, draws):
        """Fill `path` as `paths.paths_along` describes it, with arcs that are chosen by as many uniform `draws`."""
        cdef Py_ssize_t group
        self.prepare(frames, carry, True)
        self.take_path(path)
        if draws.shape != path.shape:
            raise ValueError("the draws do not fit the path")
        self.draws = draws
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, False)
                self.sample_backward()

    cdef void take_betas(self, double[:, ::1] betas) noexcept nogil:
        """Start the backward pass from given betas, scaled so that alpha * beta sums to 1."""
        cdef Py_ssize_t s, size = self.program.frontier_size(self.stop - 1)
        cdef const Wide* alpha = self.alphas(self.stop - 1)
        cdef Wide* beta = self.numbers.beta
        self.load_from(betas, beta, 0, size)
        for s in range(size):
            self.numbers.spare[s] = times(alpha[s], beta[s])
        cdef Wide scale = inverse(total(self.numbers.spare, size))
        for s in range(size):
            beta[s] = tidy(times(beta[s], scale))

    cdef prepare(self, frames, carry, bint keeps_frames):
        """Begin a call, and make room for its alphas."""
        self.begin(frames, carry)
        cdef Py_ssize_t rows = min(self.stop, self.lengths[0]) - self.start + 1 if keeps_frames else 2
        # Inner layers that are not kept spill into the rows of frames still to come.
        self.keeps_frames, self.stride = keeps_frames, self.program.kept_row if keeps_frames else self.program.row
        if rows > self.capacity:
            self.capacity = rows
            self.trellis = self.allocate(rows * self.program.kept_row + 2 * self.program.row)
            self.live = <Span*> self.allocate(rows // 2 + 1)

    cdef inline Py_ssize_t row_of(self, Py_ssize_t t) noexcept nogil:
        return t - self.start + 1 if self.keeps_frames else (t - self.start + 1) & 1

    cdef inline Wide* alphas(self, Py_ssize_t t) noexcept nogil:
        """Frame t's row, which starts with its frontier."""
        return self.trellis + self.row_of(t) * self.stride

    cdef int go_forward(self, Py_ssize_t job, bint filters) except -1 nogil:
        """The forward pass of the jobs from `job` on. It reports filtered posteriors, or else the jobs' totals."""
        self.load_jobs(job)
        cdef Py_ssize_t t, stop = min(self.stop, self.longest)
        cdef Span live = self.enter(self.alphas(self.start - 1))
        self.live[0] = live
        for t in range(self.start, stop):
            self.load_scores(t)
            live = forward(self.program.frame(t).steps, self.alphas(t - 1), live, self.alphas(t), &self.numbers)
            if self.beam:
                live = self.prune(self.alphas(t), live)
            self.live[self.row_of(t)] = live
            if filters:
                self.report_filtered(t)
            elif self.any_finishing(t):
                self.evidence = where(self.finishing(t), self.finish(t), self.evidence)
                self.store_total(self.evidence, self.finishing(t), t + 1)
        self.leave(self.alphas(stop - 1), stop - 1)

    cdef Wide finish(self, Py_ssize_t t) noexcept nogil:
        """Run the ending after frame t. Returns the probability of the frames, if they are the whole sequence."""
        cdef Numbers unpruned = self.numbers
        unpruned.alive = NULL
        forward(self.program.ending(t).steps, self.alphas(t), self.live[self.row_of(t)], self.ending_row, &unpruned)
        return self.ending_row[0]

    cdef void report_filtered(self, Py_ssize_t t) noexcept nogil:
        """Filtering is a backward pass that knows nothing beyond its own step."""
        cdef Wide so_far = total(self.alphas(t), self.program.frontier_size(t))
        cdef bint any_zero = any_greater(-so_far.exponent, splat(1e308))
        if t + 1 == self.stop or self.any_finishing(t) or any_zero:
            self.store_total(so_far, self.running(t), t)
        fill(self.numbers.beta, 0, self.program.frontier_size(t), inverse(so_far))
        self.step_back(t, self.program.frame(t).steps.first_filtered)

    cdef int go_backward(self) except -1 nogil:
        """The backward pass, which reports smoothed posteriors and counts."""
        cdef Py_ssize_t t
        self.start_counting()
        for t in range(min(self.stop, self.longest) - 1, self.start - 1, -1):
            if self.any_finishing(t):
                self.start_betas(t)
            self.load_scores(t)
            self.step_back(t, -1)
        self.store_counts(self.running(0))

    cdef void start_betas(self, Py_ssize_t t) noexcept nogil:
        """Take the lanes whose last frame is t back through their ending. Lanes that go on keep their betas."""
        cdef Py_ssize_t s, size = self.program.frontier_size(t)
        cdef bint others_go_on = t + 1 < self.longest
        cdef Wide* set_aside = self.alphas(t + 1)  # that row is done with
        if others_go_on:
            copy(set_aside, self.numbers.beta, size)
        self.finish(t)
        self.numbers.beta[0] = where(self.finishing(t), inverse(self.evidence), zero())
        backward(self.program.ending(t).steps, self.alphas(t), self.live[self.row_of(t)], self.ending_row, &self.numbers, -1)
        self.store_posteriors(t + 1, True)
        if others_go_on:
            for s in range(size):
                self.numbers.beta[s] = where(self.finishing(t), self.numbers.beta[s], set_aside[s])

    cdef inline void step_back(self, Py_ssize_t t, int down_to) noexcept nogil:
        """Take the betas back through frame t, as far as `backward` says, and report the posteriors on the way."""
        cdef const Wide* alpha = self.alphas(t)
        cdef Wide* beta = self.numbers.beta
        cdef int s
        if self.beam:  # No path goes through a state that was pruned.
            for s in range(self.program.frontier_size(t)):
                beta[s].exponent = if_greater(alpha[s].exponent, splat(-INFINITY), beta[s].exponent, alpha[s].exponent)
        backward(self.program.frame(t).steps, self.alphas(t - 1), self.live[self.row_of(t - 1)], alpha, &self.numbers, down_to)
        self.store_posteriors(t, False)

    cdef void sample_backward(self) noexcept nogil:
        """Draw each lane's path, from its ending back to the window's first frame."""
        cdef Py_ssize_t t
        cdef int lane
        for t in range(min(self.stop, self.longest) - 1, self.start - 1, -1):
            if self.any_finishing(t):
                self.finish(t)
            for lane in range(LANES):
                if t >= self.length[lane] or not self.log_likelihoods[self.job + lane] > -INFINITY:
                    continue
                if t + 1 == self.length[lane]:
                    self.state[lane] = 0
                    self.sample_step(self.program.ending(t).steps, self.alphas(t), self.ending_row, lane, self.ending_place(lane))
                self.sample_step(self.program.frame(t).steps, self.alphas(t - 1), self.alphas(t), lane, self.first_row[lane] + t)

    cdef void sample_step(self, const Step* step, const Wide* before, const Wide* row, int lane, Py_ssize_t place) noexcept nogil:
        """Draw a lane's arcs back through a step, with the draws in the row `place`."""
        cdef const Wide* alpha
        cdef const Stage* stage
        cdef int k, arc
        for k in range(step.stage_count - 1, -1, -1):
            stage, alpha = &step.stages[k], row + step.stages[k - 1].layer if k else before
            arc = drawn_arc(&stage.into, self.state[lane], alpha, self.numbers.weights, lane, self.draws[place, k])
            self.take_arc(stage, arc, lane, place, k)


cdef int drawn_arc(const Arcs* into, int target, const Wide* alpha, const Wide* weights, int lane, double draw) noexcept nogil:
    """One of a possible target's arcs, chosen by a uniform `draw` in proportion to alpha * weight."""
    cdef int a, first = into.starts[target], end = into.starts[target + 1], chosen = first
    cdef vec share, top = top_exponent(into.arcs + first, into.arcs + end, alpha, weights)
    cdef double remaining = 0.0
    for a in range(first, end):
        share = term(&into.arcs[a], alpha, weights, top)
        remaining += lanes_of(&share)[lane]
    remaining *= draw
    for a in range(first, end):
        share = term(&into.arcs[a], alpha, weights, top)
        if lanes_of(&share)[lane] > 0:  # If rounding leaves something over, the last such arc gets it.
            chosen, remaining = a, remaining - lanes_of(&share)[lane]
            if remaining < 0:
                break
    return chosen
