# Exact inference: the whole frontier is one layer of states, handed from frame to frame.

@cython.final
cdef class Exact(Pass):
    cdef Wide* trellis  # a row of alphas for each frame of the window, after one for the frontier before it
    cdef Span* live
    cdef Py_ssize_t rows, stride, capacity
    cdef Wide* ending_row
    cdef Wide* carried  # the frontier before the window, then after it
    cdef double beam
    cdef char* flags
    cdef Wide evidence  # p(all of a job's data)
    cdef int[:, ::1] path
    cdef const double[:, ::1] draws
    cdef int state[LANES]

    def configure(self, bint maximise, double beam):
        self.numbers.maximise, self.beam = maximise, beam * 1.4426950408889634
        self.ending_row, self.numbers.pruning = self.allocate(self.program.row), beam > 0
        self.flags = <char*> self.allocate(self.program.layer // 8 + 1)

    def set_path(self, path, draws):
        """Make `run` trace paths: path[firsts[job] + t, k] becomes the arc that stage k of step t takes.

        The last rows are for the jobs' endings. It is the best arc, or, given uniform `draws` of the same shape, one sampled from the posterior.
        """
        cdef Py_ssize_t last = self.lengths.shape[0] - 1
        if path.shape[1] < self.program.depth or self.firsts[last] + self.lengths[last] + last >= len(path):
            raise ValueError("the path array is too small")
        self.path, self.draws = path, draws

    def new_carry(self):
        return np.zeros((self.program.layer, 2, LANES))

    def run(self, str task, Py_ssize_t start, Py_ssize_t stop, scores, outputs, double[:, :, ::1] carry):
        """Do "score", "filter", "smooth" or "trace" on the frames start:stop.

        Smoothing and tracing in windows go last window first, each from the carry that "score" left at its start.
        """
        cdef bint keeps = task in ("smooth", "trace"), filters = task == "filter", traces = task == "trace"
        cdef Py_ssize_t job = 0
        self.window(start, stop, scores, outputs)
        if carry is not None and (carry.shape[0], carry.shape[1], carry.shape[2]) != (self.program.layer, 2, LANES):
            raise ValueError("the carry belongs to another program")
        self.carried = NULL if carry is None else <Wide*> &carry[0, 0, 0]
        self.rows = min(stop, self.lengths[0]) - start + 1 if keeps else 2
        # Inner layers that are not kept spill into the rows of frames still to come.
        self.stride = self.program.row if self.rows == 2 else self.program.kept_row
        if self.rows > self.capacity:
            self.capacity = self.rows
            self.trellis = self.allocate(self.rows * self.program.kept_row + 2 * self.program.row)
            self.live = <Span*> self.allocate(self.rows // 2 + 1)
        with nogil:
            while job < self.lengths.shape[0]:
                self.load_jobs(job)
                self.go_forward(filters)
                if traces:
                    self.trace()
                elif keeps:
                    self.go_backward()
                job += LANES

    cdef inline Py_ssize_t place(self, Py_ssize_t t) noexcept nogil:
        return (t - self.start + 1) & 1 if self.rows == 2 else t - self.start + 1

    cdef inline Wide* alphas(self, Py_ssize_t t) noexcept nogil:
        return self.trellis + self.place(t) * self.stride

    cdef int go_forward(self, bint filters) except -1 nogil:
        cdef Py_ssize_t t, stop = min(self.stop, self.longest)
        cdef Span live = Span(0, self.program.frontier_size(self.start - 1) if self.start else 1)
        if self.start:
            copy(self.alphas(self.start - 1), self.carried, live.end)
        else:
            self.alphas(-1)[0] = one()
        self.live[0] = live
        if self.beam:
            self.numbers.alive, self.numbers.other_alive = self.flags, self.flags + self.program.layer
            memset(self.flags, True, live.end)
        for t in range(self.start, stop):
            self.load_scores(t)
            live = forward(self.program.frame(t).steps, self.alphas(t - 1), live, self.alphas(t), &self.numbers)
            if self.beam:
                live = self.prune(self.alphas(t), live)
            self.live[self.place(t)] = live
            if filters:
                self.read_off(t)
            elif self.any_finishing(t):
                self.evidence = where(self.finishing(t), self.finish(t), self.evidence)
                self.store_total(self.evidence, self.finishing(t), t + 1)
        self.numbers.alive = NULL
        if self.carried:
            copy(self.carried, self.alphas(stop - 1), self.program.frontier_size(stop - 1))

    cdef Wide finish(self, Py_ssize_t t) noexcept nogil:
        cdef Numbers unpruned = self.numbers
        unpruned.alive = NULL
        forward(self.program.ending(t).steps, self.alphas(t), self.live[self.place(t)], self.ending_row, &unpruned)
        return self.ending_row[0]

    cdef void read_off(self, Py_ssize_t t) noexcept nogil:
        """Filtering is a backward pass that knows nothing beyond its own step."""
        cdef const Step* step = self.program.frame(t).steps
        cdef Wide so_far = total(self.alphas(t), self.program.frontier_size(t))
        if t + 1 == self.stop or self.any_finishing(t) or any_greater(-so_far.exponent, splat(1e308)):
            self.store_total(so_far, self.running(t), t)
        fill(self.numbers.beta, 0, self.program.frontier_size(t), inverse(so_far))
        self.drop_pruned(t)
        backward(step, self.alphas(t - 1), self.live[self.place(t - 1)], self.alphas(t), &self.numbers, step.first_now)
        self.store_posteriors(t, False)

    cdef int go_backward(self) except -1 nogil:
        cdef Py_ssize_t t, s, stop = min(self.stop, self.longest)
        cdef Wide* later
        self.start_counting()
        for t in range(stop - 1, self.start - 1, -1):
            if self.any_finishing(t):
                # The ending starts the lanes that finish here; those that go on keep their betas, set aside meanwhile.
                later = self.alphas(t + 1) if t + 1 < self.longest else NULL
                if later:
                    copy(later, self.numbers.beta, self.program.frontier_size(t))
                self.finish(t)
                self.numbers.beta[0] = where(self.finishing(t), inverse(self.evidence), zero())
                backward(self.program.ending(t).steps, self.alphas(t), self.live[self.place(t)], self.ending_row, &self.numbers, -1)
                self.store_posteriors(t + 1, True)
                for s in range(self.program.frontier_size(t) if later else 0):
                    self.numbers.beta[s] = where(self.finishing(t), self.numbers.beta[s], later[s])
            self.load_scores(t)
            self.drop_pruned(t)
            backward(self.program.frame(t).steps, self.alphas(t - 1), self.live[self.place(t - 1)], self.alphas(t), &self.numbers, -1)
            self.store_posteriors(t, False)
        self.store_counts()

    cdef Span prune(self, Wide* alpha, Span live) noexcept nogil:
        """Set to zero the states that are more than the beam behind their lane's best, and narrow the span."""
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

    cdef inline void drop_pruned(self, Py_ssize_t t) noexcept nogil:
        cdef const Wide* alpha = self.alphas(t)
        cdef Wide* beta = self.numbers.beta
        cdef int s
        for s in range(self.program.frontier_size(t) if self.beam else 0):
            beta[s].exponent = if_greater(alpha[s].exponent, splat(-INFINITY), beta[s].exponent, alpha[s].exponent)

    cdef void trace(self) noexcept nogil:
        cdef Py_ssize_t t, ending = self.path.shape[0] - self.lengths.shape[0] + self.job
        cdef int lane
        for t in range(min(self.stop, self.longest) - 1, self.start - 1, -1):
            if self.any_finishing(t):
                self.finish(t)
            for lane in range(LANES):
                if t >= self.length[lane] or self.totals[self.job + lane] == -INFINITY:
                    continue
                if t + 1 == self.length[lane]:
                    self.state[lane] = 0
                    self.trace_step(self.program.ending(t).steps, self.alphas(t), self.ending_row, ending + lane, lane)
                self.trace_step(self.program.frame(t).steps, self.alphas(t - 1), self.alphas(t), self.first[lane] + t, lane)

    cdef void trace_step(self, const Step* step, const Wide* before, const Wide* row, Py_ssize_t place, int lane) noexcept nogil:
        """Walk one lane back through a step. Working the choice out again here saves storing it for every state."""
        cdef const Wide* weights = self.numbers.weights
        cdef const Wide* alpha
        cdef const Arcs* into
        cdef int k, a, first, end, chosen
        cdef double top, exponent, remaining
        for k in range(step.stage_count - 1, -1, -1):
            into, alpha = &step.stages[k].into, row + step.stages[k - 1].layer if k else before
            first, end, top = into.starts[self.state[lane]], into.starts[self.state[lane] + 1], -INFINITY
            chosen = -1
            for a in range(first, end):
                exponent = lanes_of(&alpha[into.arcs[a].state].exponent)[lane] + lanes_of(&weights[into.arcs[a].weight].exponent)[lane]
                if exponent > top:
                    top, chosen = exponent, a
            if chosen < 0:
                return
            if self.draws is not None:
                remaining = 0.0
                for a in range(first, end):
                    remaining += share(&into.arcs[a], alpha, weights, top, lane)
                remaining *= self.draws[place, k]
                for a in range(first, end):
                    remaining -= share(&into.arcs[a], alpha, weights, top, lane)
                    if remaining < 0:
                        chosen = a
                        break
            self.path[place, k], self.state[lane] = step.stages[k].numbers[chosen], into.arcs[chosen].state


cdef inline double share(const Arc* arc, const Wide* alpha, const Wide* weights, double top, int lane) noexcept nogil:
    cdef vec value = term(arc, alpha, weights, splat(top))
    return lanes_of(&value)[lane]
