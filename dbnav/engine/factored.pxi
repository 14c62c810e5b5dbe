# The factored frontier (Murphy and Weiss, 2001), as belief propagation between steps and clusters.
#
# A cluster's belief at a frame is the product of the messages from all steps that touch it. A step divides its own last
# message out, runs the same stages as exact inference with what remains as factors, and replaces its message by
# posterior / that remainder. The first forward sweep is the factored frontier's filter; more sweeps are loopy belief
# propagation.

@cython.final
cdef class Factored(Pass):
    cdef Wide* beliefs  # a row for each frame, after one for the frame before the window
    cdef Wide* messages  # a row for each step, laid out as the ports are on the board
    cdef Wide* row
    cdef Wide* carried
    cdef Py_ssize_t rows, capacity
    cdef double damping, mixed_in
    cdef double[:, ::1] changes
    cdef vec change

    def configure(self, double sharpness, double damping, changes):
        """changes[job, sweep] is set to the most that any belief moved in that backward sweep; it has a column for
        each sweep to make. Every number is raised to the power `sharpness`; a large one turns sums into maxima."""
        if len(changes) != self.lengths.shape[0]:
            raise ValueError("`changes` needs a row for each job")
        self.sharpness, self.damping, self.changes, self.numbers.keep_range = sharpness, damping, changes, True
        self.row = self.allocate(self.program.row)

    def new_carry(self):
        return np.zeros((self.program.beliefs + 1, 2, LANES))

    def run(self, str task, Py_ssize_t start, Py_ssize_t stop, scores, outputs, double[:, :, ::1] carry):
        """Do "score" or "filter" on the frames start:stop, or "smooth" on whole jobs."""
        cdef bint smooths = task == "smooth", filters = task == "filter"
        cdef Py_ssize_t job = 0, sweep
        cdef int lane
        self.window(start, stop, scores, outputs)
        if smooths and (start or stop < self.lengths[0]):
            raise ValueError("factored smoothing needs whole sequences")
        if carry is not None and (carry.shape[0], carry.shape[1], carry.shape[2]) != (self.program.beliefs + 1, 2, LANES):
            raise ValueError("the carry belongs to another program")
        self.carried = NULL if carry is None else <Wide*> &carry[0, 0, 0]
        self.rows = self.lengths[0] + 2 if smooths else 2
        if self.rows > self.capacity:
            self.capacity, self.beliefs = self.rows, self.allocate(self.rows * self.program.beliefs)
            self.messages = self.allocate(self.rows * (self.program.board - self.program.first_port))
        with nogil:
            while job < self.lengths.shape[0]:
                self.load_jobs(job)
                self.mixed_in = 0.0
                self.first_sweep(filters)
                for sweep in range(self.changes.shape[1] if smooths else 0):
                    if sweep:
                        self.mixed_in = self.damping
                        self.sweep_forward()
                    if sweep + 1 == self.changes.shape[1]:
                        self.start_counting()
                    self.sweep_backward()
                    for lane in range(min(LANES, self.lengths.shape[0] - job)):
                        self.changes[job + lane, sweep] = lanes_of(&self.change)[lane]
                self.store_counts()
                job += LANES

    cdef inline Py_ssize_t place(self, Py_ssize_t t) noexcept nogil:
        return (t - self.start + 1) & 1 if self.rows == 2 else t - self.start + 1

    cdef inline Wide* beliefs_at(self, Py_ssize_t t) noexcept nogil:
        return self.beliefs + self.place(t) * self.program.beliefs

    cdef inline Wide* messages_at(self, Py_ssize_t t) noexcept nogil:
        """Indexed by board slot."""
        return self.messages + self.place(t) * (self.program.board - self.program.first_port) - self.program.first_port

    cdef int first_sweep(self, bint filters) except -1 nogil:
        """The product of the steps' totals is the estimate of p(data).

        A step that rules combinations out tells the frame before at once. Otherwise every cluster that reads
        the same product would pay again for the impossible part of it.
        """
        cdef Py_ssize_t t, size = self.program.beliefs, stop = min(self.stop, self.longest)
        cdef const Steps* steps
        cdef Wide so_far = one(), ended
        cdef int k
        if self.start:
            copy(self.beliefs_at(self.start - 1), self.carried, size)
            so_far = self.carried[size]
        fill(self.messages_at(self.start), self.program.first_port, self.program.board, one())
        for t in range(self.start, stop):
            steps = self.program.frame(t)
            fill(self.beliefs_at(t), 0, size, one())
            self.load_scores(t)
            for k in range(steps.count):
                so_far = tidy(times(so_far, self.update(&steps.steps[k], t, self.running(t), steps.steps[k].rules_out, True)))
            if filters:
                self.store_total(so_far, self.running(t), t)
                self.clear_posteriors()
                for k in range(steps.count - 1, -1, -1):  # Later steps of the frame may have moved earlier clusters.
                    self.update(&steps.steps[k], t, self.running(t), 0, False)
                self.store_posteriors(t, False)
            fill(self.messages_at(t + 1), self.program.first_port, self.program.board, one())
            if not filters and self.any_finishing(t):
                steps, ended = self.program.ending(t), so_far
                for k in range(steps.count):
                    ended = tidy(times(ended, self.update(&steps.steps[k], t + 1, self.finishing(t), 0, True)))
                self.store_total(ended, self.finishing(t), t + 1)
        if self.carried:
            copy(self.carried, self.beliefs_at(stop - 1), size)
            self.carried[size] = so_far

    cdef int sweep_forward(self) except -1 nogil:
        cdef const Steps* steps
        cdef Py_ssize_t t
        cdef int k
        for t in range(self.longest):
            steps = self.program.frame(t)
            self.load_scores(t)
            for k in range(steps.count):
                self.update(&steps.steps[k], t, self.running(t), 0, False)

    cdef int sweep_backward(self) except -1 nogil:
        cdef const Steps* steps
        cdef Py_ssize_t t
        cdef int k
        self.change = splat(0.0)
        self.clear_posteriors()
        for t in range(self.longest - 1, -1, -1):
            if self.any_finishing(t):
                steps = self.program.ending(t)
                for k in range(steps.count - 1, -1, -1):
                    self.update(&steps.steps[k], t + 1, self.finishing(t), 1, False)
                self.store_posteriors(t + 1, True)
            steps = self.program.frame(t)
            self.load_scores(t)
            for k in range(steps.count - 1, -1, -1):
                self.update(&steps.steps[k], t, self.running(t), 1, False)
            self.store_posteriors(t, False)

    cdef inline void clear_posteriors(self) noexcept nogil:
        fill(self.numbers.posteriors, 0, self.program.first_port, self.nothing())

    cdef Wide update(self, const Step* step, Py_ssize_t t, vec mask, int lag, bint first) noexcept nogil:
        """Run one step of frame t in the lanes `mask`, send its messages up to `lag` frames back, and return its total."""
        cdef Wide start = one(), result
        cdef const Edge* edge
        cdef int e
        for e in range(step.edge_count):
            self.receive(&step.edges[e], t, first)
        forward(step, &start, Span(0, 1), self.row, &self.numbers)
        result = self.row[0]
        self.numbers.beta[0] = where(mask, inverse(result), zero())
        backward(step, &start, Span(0, 1), self.row, &self.numbers, -1 if lag else step.first_now)
        for e in range(step.edge_count):
            if step.edges[e].lag <= lag:
                self.send(&step.edges[e], t, mask)
        return result

    cdef void receive(self, const Edge* edge, Py_ssize_t t, bint first) noexcept nogil:
        """Put on the board what the other steps believe about the port: the cluster's belief without our message."""
        cdef const Wide* belief = self.beliefs_at(t - edge.lag) + edge.belief
        cdef const Wide* message = self.messages_at(t) + edge.slot
        cdef Wide* port = self.numbers.board + edge.slot
        cdef Wide scale
        cdef int s
        if edge.slots == edge.states:
            for s in range(edge.states):
                port[edge.projection[s]] = belief[s]
        else:
            fill(port, 0, edge.slots, zero())
            for s in range(edge.states):
                port[edge.projection[s]] = plus(port[edge.projection[s]], belief[s])
        for s in range(0 if first else edge.slots):  # In the first sweep our message is still 1.
            port[s] = times(port[s], inverse(message[s]))
        scale = one() if edge.writes else inverse(total(port, edge.slots))
        for s in range(edge.slots):
            port[s] = tidy(times(port[s], scale))
        fill(self.numbers.posteriors + edge.slot, 0, edge.slots, self.nothing())

    cdef void send(self, const Edge* edge, Py_ssize_t t, vec mask) noexcept nogil:
        cdef Wide* belief = self.beliefs_at(t - edge.lag) + edge.belief
        cdef Wide* message = self.messages_at(t) + edge.slot
        cdef const Wide* port = self.numbers.board + edge.slot
        cdef const Wide* posterior = self.numbers.posteriors + edge.slot
        cdef Wide* ratio = self.numbers.spare
        cdef Wide scale, old, new
        cdef vec moved
        cdef int s
        for s in range(edge.slots):
            ratio[s] = times(port[s], message[s])
        scale = inverse(total(ratio, edge.slots))
        for s in range(edge.slots):
            old, new = times(ratio[s], scale), posterior[s]
            moved = (narrow(new) - narrow(old)) * mask
            self.change = larger(larger(moved, -moved), self.change)
            if self.mixed_in:
                new = plus(wide(new.mantissa * (1 - self.mixed_in), new.exponent), wide(old.mantissa * self.mixed_in, old.exponent))
            ratio[s] = where(mask, times(new, inverse(ratio[s])), one())
            message[s] = tidy(times(message[s], ratio[s]))
        for s in range(edge.states):
            belief[s] = tidy(times(belief[s], ratio[edge.projection[s]]))
