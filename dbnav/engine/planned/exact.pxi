# Exact inference: the whole frontier is one layer of states, handed from frame to frame.

@cython.final
cdef class Exact(Kernel):
    """Each method does one `kernel_runs.Frames`. The carry, if any, holds the frontier before them and then after.

    Smoothing and tracing in windows go last window first, and the kernel itself remembers where they have got to.
    """
    cdef Wide* trellis  # a row of alphas for each frame that is kept, after one for the frontier before them
    cdef Span* live  # for each row, the states of its frontier that are not zero
    cdef bint keeps_frames  # if not, the frames take turns in two rows
    cdef Py_ssize_t stride, capacity
    cdef Wide* ending_row
    cdef double beam  # in powers of two
    cdef char* survivors  # two layers of flags for the beam
    cdef Wide evidence  # p(all of a job's data)
    cdef int[:, ::1] path
    cdef const double[:, ::1] draws
    cdef int state[LANES]  # where each lane's path stands while it is traced

    def __init__(self, Program program, jobs, log_entries, log_likelihoods, first_impossible, double beam, bint maximise):
        """`beam` is in nats, or 0 for none. With `maximise`, every sum becomes a maximum."""
        Kernel.__init__(self, program, jobs, log_entries, log_likelihoods, first_impossible)
        self.numbers.maximise, self.numbers.pruning, self.beam = maximise, beam > 0, beam * 1.4426950408889634
        self.ending_row = self.allocate(program.row)
        self.survivors = <char*> self.allocate(program.layer // 8 + 1)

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

    def trace(self, frames, carry, path, draws, int[::1] states=None):
        """Fill `path` as `paths.paths_along` describes it: with the best arcs or, given `draws`, with sampled ones.

        For pieces of a sequence, `states` has each path's state after the frames, or -1 for the best one, and then
        before them. If only that is wanted, `path` may be None.
        """
        cdef Py_ssize_t group, lane, last = self.lengths.shape[0] - 1
        self.prepare(frames, carry, True)
        if path is not None:
            if path.shape[1] < self.program.depth or self.first_rows[last] + min(self.lengths[last], self.stop) >= len(path):
                raise ValueError("the path array is too small")
        if draws is not None and draws.shape != path.shape:
            raise ValueError("the draws do not fit the path")
        if states is not None and (len(states) != last + 1 or np.max(states) >= self.program.frontier_size(self.stop - 1)):
            raise ValueError("the states do not fit the jobs")
        self.path, self.draws = path, draws
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, False)
                if states is not None:
                    for lane in range(min(LANES, last + 1 - self.job)):
                        self.state[lane] = states[self.job + lane] if states[self.job + lane] >= 0 else self.best_state(lane)
                self.trace_back()
                if states is not None:
                    for lane in range(min(LANES, last + 1 - self.job)):
                        states[self.job + lane] = self.state[lane]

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

    cdef int best_state(self, int lane) noexcept nogil:
        """The state in which a lane's best path through the frames ends."""
        cdef const Wide* alpha = self.alphas(self.stop - 1)
        cdef int s, best = 0
        for s in range(self.program.frontier_size(self.stop - 1)):
            if lanes_of(&alpha[s].exponent)[lane] > lanes_of(&alpha[best].exponent)[lane]:
                best = s
        return best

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
        cdef Span live = Span(0, self.program.frontier_size(self.start - 1) if self.start else 1)
        if self.start:
            self.load_carry(self.alphas(self.start - 1), 0, live.end)
        else:
            self.alphas(-1)[0] = one()
        self.live[0] = live
        if self.beam:
            self.numbers.alive, self.numbers.other_alive = self.survivors, self.survivors + self.program.layer
            memset(self.survivors, True, live.end)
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
        self.numbers.alive = NULL
        if self.carry is not None:
            self.store_carry(self.alphas(stop - 1), 0, self.program.frontier_size(stop - 1))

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

    cdef Span prune(self, Wide* alpha, Span live) noexcept nogil:
        """Set to zero the states that are more than the beam behind their lane's best. Returns the span of the rest."""
        cdef char* alive = self.numbers.alive
        cdef vec top = splat(-INFINITY)
        cdef Span kept = Span(live.end, live.end)
        cdef int s
        for s in range(live.first, live.end):
            if alive[s]:
                top = larger(alpha[s].exponent, top)
        top = top - self.beam
        for s in range(live.first, live.end):
            if alive[s]:
                alive[s] = any_greater(alpha[s].exponent, top)
                alpha[s].exponent = if_greater(alpha[s].exponent, top, alpha[s].exponent, splat(-INFINITY))
                if alive[s]:
                    kept = Span(min(kept.first, s), s + 1)
        return kept

    cdef void trace_back(self) noexcept nogil:
        """Follow each lane's path from its ending back to the window's first frame."""
        cdef Py_ssize_t t, first_ending = 0
        cdef Py_ssize_t places[LANES]
        cdef Py_ssize_t length[LANES]  # 0 for a job that has no path
        cdef int lane
        if self.path is not None:
            first_ending = self.path.shape[0] - self.lengths.shape[0] + self.job
        for lane in range(LANES):
            length[lane] = self.length[lane] if self.length[lane] and self.log_likelihoods[self.job + lane] > -INFINITY else 0
        for t in range(min(self.stop, self.longest) - 1, self.start - 1, -1):
            if self.any_finishing(t):
                self.finish(t)
                for lane in range(LANES):
                    places[lane] = first_ending + lane if t + 1 == length[lane] else -1
                    if t + 1 == length[lane]:
                        self.state[lane] = 0
                self.trace_step(self.program.ending(t).steps, self.alphas(t), self.ending_row, places)
            for lane in range(LANES):
                places[lane] = self.first_row[lane] + t if t < length[lane] else -1
            self.trace_step(self.program.frame(t).steps, self.alphas(t - 1), self.alphas(t), places)

    cdef inline void trace_step(self, const Step* step, const Wide* before, const Wide* row, Py_ssize_t* places) noexcept nogil:
        """Walk each lane back through a step, and note its arcs in the row `places[lane]` of the path, unless that is -1.

        Working the choice out again here saves storing it for every state.
        """
        cdef const Wide* weights = self.numbers.weights
        cdef const Wide* alpha
        cdef const Stage* stage
        cdef Choice best
        cdef int k, lane, first, end, chosen, drawn
        cdef bint together, draws = self.draws is not None
        cdef int* path = &self.path[0, 0] if self.path is not None else NULL
        for k in range(step.stage_count - 1, -1, -1):
            stage, alpha = &step.stages[k], row + step.stages[k - 1].layer if k else before
            together = stage.targets <= LANES + LANES // 2
            if together:
                best = best_arcs_into(stage, self.state, alpha, weights)
            for lane in range(LANES):
                if places[lane] < 0:
                    continue
                first, end = stage.into.starts[self.state[lane]], stage.into.starts[self.state[lane] + 1]
                if not together:
                    best = best_of(stage.into.arcs, first, end, alpha, weights)
                chosen = <int> lanes_of(&best.arc)[lane]
                if chosen < 0:  # Only a piece that has guessed its last state wrong can be at a dead end.
                    places[lane], self.state[lane] = -1, 0
                    continue
                if draws:
                    drawn = drawn_arc(
                        stage.into.arcs + first, end - first, alpha, weights, lanes_of(&best.top)[lane], lane,
                        self.draws[places[lane], k],
                    )
                    if drawn >= 0:
                        chosen = first + drawn
                self.state[lane] = stage.into.arcs[chosen].state
                if path:
                    path[places[lane] * self.path.shape[1] + k] = stage.numbers[chosen]


cdef struct Choice:
    vec arc  # its number, or -1 for none
    vec top  # the exponent of alpha * weight


cdef inline Choice best_of(const Arc* arcs, int first, int end, const Wide* alpha, const Wide* weights) noexcept nogil:
    """In each lane, the first of the best among some arcs."""
    cdef Choice best
    cdef vec exponent, number = splat(first)
    cdef int a
    best.arc, best.top = splat(-1.0), splat(-INFINITY)
    for a in range(first, end):
        exponent = alpha[arcs[a].state].exponent + weights[arcs[a].weight].exponent
        best.arc, best.top = if_greater(exponent, best.top, number, best.arc), larger(exponent, best.top)
        number = number + 1.0
    return best


cdef inline Choice best_arcs_into(const Stage* stage, const int* states, const Wide* alpha, const Wide* weights) noexcept nogil:
    """In each lane, the best arc into its state. With few targets, trying them all is quicker than waiting to know which."""
    cdef Choice best, own
    cdef Lanes wanted
    cdef vec miss
    cdef int lane, target
    for lane in range(LANES):
        wanted.lane[lane] = states[lane]
    best.arc, best.top = splat(-1.0), splat(-INFINITY)
    for target in range(stage.targets):
        own = best_of(stage.into.arcs, stage.into.starts[target], stage.into.starts[target + 1], alpha, weights)
        miss = splat(target) - wanted.whole  # The last target that does not lie above a lane's state is that state.
        best.arc = if_greater(miss, splat(0.0), best.arc, own.arc)
        best.top = if_greater(miss, splat(0.0), best.top, own.top)
    return best


cdef int drawn_arc(
    const Arc* arcs, int count, const Wide* alpha, const Wide* weights, double top, int lane, double draw
) noexcept nogil:
    """One of the arcs, chosen by a uniform `draw` in proportion to alpha * weight; -1 if rounding leaves none."""
    cdef double remaining = 0.0
    cdef vec share
    cdef int a
    for a in range(count):
        share = term(&arcs[a], alpha, weights, splat(top))
        remaining += lanes_of(&share)[lane]
    remaining *= draw
    for a in range(count):
        share = term(&arcs[a], alpha, weights, splat(top))
        remaining -= lanes_of(&share)[lane]
        if remaining < 0:
            return a
    return -1
