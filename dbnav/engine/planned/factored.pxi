# The factored frontier, as expectation propagation (Minka, 2001) between steps and clusters.
#
# A cluster's belief at a frame is the product of the messages from all steps that touch it. To *update* a step is to
# divide its own messages out of the beliefs, to run the same stages as exact inference with what remains as factors,
# and to replace its messages so that the beliefs become its posteriors. A cluster that overlaps an earlier one holds
# its belief given their separator, so that the product of all beliefs counts the shared variables once.
#
# The first forward sweep is the filter. More sweeps are loopy belief propagation. Beliefs always sum to 1, so the
# estimate of p(data) is simply the product of every step's total at its latest update.

cdef double SETTLED = 1e-8  # sweeps stop when no probability moves by more
cdef double MOST_DAMPING = 0.9  # as far as a lane raises its own damping


@cython.final
cdef class Factored(Kernel):
    """Each method does one `kernel_runs.Frames`. The carry holds the clusters' beliefs, and last the probability so far.

    Smoothing in windows goes last window first. Each window is swept on its own, between the filter's beliefs at its
    start and what the later window has sent back to its end.
    """
    cdef Wide* beliefs  # a row for each frame that is kept, after one for the frame before them
    cdef Wide* messages  # a row for each of those frames' steps, and for an ending
    cdef bint keeps_frames  # if not, the frames take turns in two rows
    cdef Py_ssize_t capacity
    cdef Wide* row  # the layers of the step that is being updated
    cdef Wide* separators  # the posterior of each value of one separator
    cdef Wide* sent_back  # the later window's beliefs about this window's last frame
    cdef Wide later_total  # the product of the totals of the later windows' steps
    cdef double least_damping
    cdef vec damping  # the share of the old belief that an update keeps
    cdef bint damps
    cdef double[:, ::1] changes
    cdef vec change  # the most that a probability has moved in this sweep

    def __init__(
        self, Program program, jobs, log_entries, log_likelihoods, first_impossible, double sharpness, double damping, changes
    ):
        """`changes` has a column for each sweep that may be made. Those that are made raise it to their `change`."""
        Kernel.__init__(self, program, jobs, log_entries, log_likelihoods, first_impossible)
        if len(changes) != self.lengths.shape[0]:
            raise ValueError("`changes` needs a row for each job")
        self.sharpness, self.least_damping, self.changes, self.numbers.keep_range = sharpness, damping, changes, True
        self.row = self.allocate(program.row + program.layer + program.cluster_states)
        self.separators = self.row + program.row
        self.sent_back = self.separators + program.layer

    def score(self, frames, carry):
        cdef Py_ssize_t group
        self.prepare(frames, carry, False)
        with nogil:
            for group in range(self.groups()):
                self.first_sweep(group * LANES, False)

    def filter(self, frames, carry):
        cdef Py_ssize_t group
        self.prepare(frames, carry, False)
        with nogil:
            for group in range(self.groups()):
                self.first_sweep(group * LANES, True)

    def smooth(self, frames, carry):
        cdef Py_ssize_t group
        self.prepare(frames, carry, True)
        with nogil:
            for group in range(self.groups()):
                self.first_sweep(group * LANES, False)
                self.sweep_until_settled()

    cdef Py_ssize_t carry_size(self):
        return self.program.cluster_states + 1

    cdef prepare(self, frames, carry, bint keeps_frames):
        """Begin a call, and make room for its beliefs and messages."""
        self.begin(frames, carry)
        cdef Py_ssize_t rows = min(self.stop, self.lengths[0]) - self.start + 2 if keeps_frames else 2
        self.keeps_frames = keeps_frames
        if rows > self.capacity:
            self.capacity, self.beliefs = rows, self.allocate(rows * self.program.cluster_states)
            self.messages = self.allocate(rows * (self.program.slots - self.program.first_message))

    cdef inline Py_ssize_t row_of(self, Py_ssize_t t) noexcept nogil:
        return t - self.start + 1 if self.keeps_frames else (t - self.start + 1) & 1

    cdef inline Wide* beliefs_at(self, Py_ssize_t t) noexcept nogil:
        return self.beliefs + self.row_of(t) * self.program.cluster_states

    cdef inline Wide* messages_at(self, Py_ssize_t t) noexcept nogil:
        """The messages of frame t's steps, to be indexed by slot."""
        return self.messages + self.row_of(t) * (self.program.slots - self.program.first_message) - self.program.first_message

    cdef int first_sweep(self, Py_ssize_t job, bint filters) except -1 nogil:
        """The forward pass of the jobs from `job` on. It reports filtered posteriors, or else the jobs' totals."""
        self.load_jobs(job)
        cdef Py_ssize_t t, size = self.program.cluster_states, stop = min(self.stop, self.longest)
        cdef Wide so_far = one()
        self.damps = False
        if self.start:
            self.load_carry(self.beliefs_at(self.start - 1), 0, size)
            self.load_carry(&so_far, size, 1)
        fill(self.messages_at(self.start), self.program.first_message, self.program.slots, one())
        for t in range(self.start, stop):
            fill(self.beliefs_at(t), 0, size, one())
            self.load_scores(t)
            so_far = tidy(times(so_far, self.filter_frame(self.program.frame(t), t, self.running(t))))
            fill(self.messages_at(t + 1), self.program.first_message, self.program.slots, one())
            if filters:
                self.store_total(so_far, self.running(t), t)
                self.store_posteriors(t, False)
            elif self.any_finishing(t):
                self.store_total(times(so_far, self.filter_frame(self.program.ending(t), t + 1, self.finishing(t))), self.finishing(t), t + 1)
        if self.carry is not None:
            self.store_carry(self.beliefs_at(stop - 1), 0, size)
            self.store_carry(&so_far, size, 1)

    cdef Wide filter_frame(self, const Steps* steps, Py_ssize_t t, vec mask) noexcept nogil:
        """The first updates of a frame's steps. Returns the probability of the frame, given those before it.

        Where steps exchange messages, a later one informs an earlier one's cluster. So they go forward and then back.
        """
        cdef Wide product = one()
        cdef const Step* step
        cdef int k
        if steps.exchange:
            for k in range(steps.count - 1):
                self.update(&steps.steps[k], t, mask, steps.steps[k].corrects_past, False)
            self.clear_posteriors()
        for k in range(steps.count):
            step = &steps.steps[steps.count - 1 - k if steps.exchange else k]
            product = tidy(times(product, self.update(step, t, mask, step.corrects_past, steps.exchange)))
        return product

    cdef int sweep_until_settled(self) except -1 nogil:
        """Sweep back, and then forward and back, until each lane has settled or has had all its sweeps.

        A lane whose changes stop shrinking is going round in circles, so its damping is raised. A lane that is done
        becomes idle, so that no job's result depends on those beside it.
        """
        cdef Py_ssize_t sweep, sweeps = self.changes.shape[1], size = self.program.cluster_states
        cdef vec last_change = splat(INFINITY), done, raised
        cdef Wide estimate = one()
        cdef int lane
        if self.stop < self.longest:
            copy(self.beliefs_at(self.stop - 1), self.sent_back, size)
        else:
            self.later_total = one()
        self.damping = splat(self.least_damping)
        for sweep in range(sweeps):
            if sweep:
                self.damps = any_greater(self.damping, splat(0.0))
                self.sweep_forward()
            self.start_counting()
            estimate = self.later_total
            self.sweep_backward(&estimate)
            if sweeps > 1:
                self.store_total(estimate, self.running(0), self.longest)
            done = if_greater(self.change, splat(SETTLED if sweep + 1 < sweeps else INFINITY), splat(0.0), self.running(0))
            self.store_counts(done)
            for lane in range(LANES):
                if self.length[lane]:
                    self.changes[self.job + lane, sweep] = max(self.changes[self.job + lane, sweep], lanes_of(&self.change)[lane])
                if lanes_of(&done)[lane]:
                    self.set_length(lane, 0)
            if not any_greater(self.running(0), splat(0.0)):
                break
            raised = larger(smaller(self.damping * 0.75 + 0.25, splat(MOST_DAMPING)), self.damping)
            self.damping, last_change = if_greater(last_change, self.change, self.damping, raised), self.change
        self.later_total = estimate
        copy(self.sent_back, self.beliefs_at(self.start - 1), size)

    cdef int sweep_forward(self) except -1 nogil:
        cdef const Steps* steps
        cdef Py_ssize_t t
        cdef int k
        for t in range(self.start, min(self.stop, self.longest)):
            steps = self.program.frame(t)
            self.load_scores(t)
            for k in range(steps.count):
                self.update(&steps.steps[k], t, self.running(t), False, True)

    cdef int sweep_backward(self, Wide* product) except -1 nogil:
        """Update every step, last one first, and report its posteriors. `product` is multiplied by the steps' totals."""
        cdef Py_ssize_t t
        self.change = splat(0.0)
        self.clear_posteriors()
        for t in range(min(self.stop, self.longest) - 1, self.start - 1, -1):
            if self.any_finishing(t):
                self.update_in_reverse(self.program.ending(t), t + 1, self.finishing(t), product)
                self.store_posteriors(t + 1, True)
            self.load_scores(t)
            self.update_in_reverse(self.program.frame(t), t, self.running(t), product)
            self.store_posteriors(t, False)

    cdef inline void update_in_reverse(self, const Steps* steps, Py_ssize_t t, vec mask, Wide* product) noexcept nogil:
        """Update a frame's steps from last to first. `product` is multiplied by their totals."""
        cdef int k
        for k in range(steps.count - 1, -1, -1):
            product[0] = tidy(times(product[0], self.update(&steps.steps[k], t, mask, True, True)))

    cdef inline void clear_posteriors(self) noexcept nogil:
        fill(self.numbers.posteriors, 0, self.program.first_message, nothing())

    cdef Wide update(self, const Step* step, Py_ssize_t t, vec mask, bint tells_past, bint has_sent) noexcept nogil:
        """Update one step of frame t in the lanes `mask`. Returns its total there, and 1 in the other lanes.

        It sends to the frame before only if it `tells_past`. Unless it `has_sent` before, its messages are still 1.
        """
        cdef Wide start = one(), result
        cdef int e
        for e in range(step.edge_count):
            self.receive(&step.edges[e], t, has_sent)
        forward(step, &start, Span(0, 1), self.row, &self.numbers)
        result = self.row[0]
        self.numbers.beta[0] = where(mask, inverse(result), zero())
        backward(step, &start, Span(0, 1), self.row, &self.numbers, -1 if tells_past else step.first_filtered)
        for e in range(step.edge_count):
            if tells_past or not step.edges[e].lag:
                self.send(&step.edges[e], t, mask)
        return where(mask, result, one())

    cdef void receive(self, const Edge* edge, Py_ssize_t t, bint has_sent) noexcept nogil:
        """Set an edge's factor to what the other steps believe: the cluster's belief without this step's message."""
        cdef const Wide* belief = self.beliefs_at(t - edge.lag) + edge.first_state
        cdef const Wide* message = self.messages_at(t) + edge.first_slot
        cdef Wide* factor = self.numbers.factors + edge.first_slot
        cdef int s
        if edge.slots == edge.states:
            for s in range(edge.states):
                factor[edge.slot_of_state[s]] = belief[s]
        else:
            fill(factor, 0, edge.slots, zero())
            for s in range(edge.states):
                factor[edge.slot_of_state[s]] = plus(factor[edge.slot_of_state[s]], belief[s])
        for s in range(edge.slots):
            factor[s] = tidy(times(factor[s], inverse(message[s])) if has_sent else factor[s])
        fill(self.numbers.posteriors + edge.first_slot, 0, edge.slots, nothing())

    cdef void send(self, const Edge* edge, Py_ssize_t t, vec mask) noexcept nogil:
        """Change an edge's message so that the cluster's belief agrees with the step's posterior."""
        cdef Wide* belief = self.beliefs_at(t - edge.lag) + edge.first_state
        cdef Wide* message = self.messages_at(t) + edge.first_slot
        cdef const Wide* factor = self.numbers.factors + edge.first_slot
        cdef const Wide* posterior = self.numbers.posteriors + edge.first_slot
        cdef Wide* ratio = self.numbers.spare
        cdef Wide old, new, separator
        cdef vec moved
        cdef int s
        if edge.separators:
            fill(self.separators, 0, edge.separators, zero())
            for s in range(edge.slots):
                self.separators[edge.separator_of_slot[s]] = plus(self.separators[edge.separator_of_slot[s]], posterior[s])
        for s in range(edge.slots):
            old, new = times(factor[s], message[s]), posterior[s]
            if edge.separators:
                separator = self.separators[edge.separator_of_slot[s]]
                moved = narrow(new) - narrow(times(old, separator))
                new = times(new, inverse(separator))
            else:
                moved = narrow(new) - narrow(old)
            self.change = larger(larger(moved, -moved) * mask, self.change)
            if self.damps:
                new = where(self.damping, mixed(new, old, self.damping), new)
            ratio[s] = where(mask, times(new, inverse(old)), one())
            message[s] = tidy(times(message[s], ratio[s]))
        for s in range(edge.states):
            belief[s] = tidy(times(belief[s], ratio[edge.slot_of_state[s]]))


cdef inline Wide mixed(Wide first, Wide second, vec share) noexcept nogil:
    """(1 - share) * first + share * second"""
    return plus(wide(first.mantissa * (1.0 - share), first.exponent), wide(second.mantissa * share, second.exponent))
