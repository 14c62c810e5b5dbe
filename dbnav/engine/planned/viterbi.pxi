# The best path. It is the forward recursion with a maximum in place of the sum,
#
#     delta[target] = (maximum over arcs into it of delta[source] * weight) * its factors
#
# and with a back pointer to the arc that won. Nothing is added, so a delta is a Wide with the mantissa 1 and an exponent
# that need not be whole, and products are sums of exponents.

cdef double LOG2_E = 1.4426950408889634

cdef struct Best:
    vec exponent
    vec arc  # which of the target's arcs it came by, counted from 0; the first one, in a tie

cdef struct Pointers:  # each lane's `Best.arc`
    int lane[LANES]


cdef inline Best better(Best best, vec exponent, vec arc) noexcept nogil:
    best.arc, best.exponent = if_greater(exponent, best.exponent, arc, best.arc), larger(exponent, best.exponent)
    return best


cdef inline Best no_arc() noexcept nogil:
    cdef Best best
    best.exponent, best.arc = splat(-INFINITY), splat(0.0)
    return best


cdef inline void arrive(Best best, const Stage* stage, int target, const Wide* scores, Wide* deltas, Pointers* pointers) noexcept nogil:
    """Write a target's delta and back pointers. The exponents of `scores` hold natural logarithms."""
    cdef const int* slots = stage.factor_slots + <Py_ssize_t> target * stage.factor_count
    cdef Lanes arcs
    cdef int k, lane
    for k in range(stage.factor_count):
        best.exponent = best.exponent + scores[slots[k]].exponent * LOG2_E
    deltas[target].exponent, arcs.whole = best.exponent, best.arc
    for lane in range(LANES):
        pointers[target].lane[lane] = <int> arcs.lane[lane]


cdef inline void best_by_lists(
    const Stage* stage, Span live, const Wide* before, Wide* deltas, Pointers* pointers, const Numbers* numbers
) noexcept nogil:
    """One stage of the recursion, for the targets `live`."""
    cdef const vec* weights = numbers.plain_weights
    cdef const Arc* arcs = stage.into.arcs
    cdef Best best
    cdef vec number
    cdef int target, a
    for target in range(live.first, live.end):
        best, number = no_arc(), splat(0.0)
        if not numbers.alive or numbers.alive[target]:
            for a in range(stage.into.starts[target], stage.into.starts[target + 1]):
                best = better(best, before[arcs[a].state].exponent + weights[arcs[a].weight], number)
                number = number + 1.0
        arrive(best, stage, target, numbers.factors, deltas, pointers)


cdef inline void best_by_matrix(
    const Stage* stage, const Wide* before, Wide* deltas, Pointers* pointers, const Numbers* numbers
) noexcept nogil:
    """The same for a full matrix, several targets at a time. The last one may be done twice."""
    cdef int first = 0
    while first + 2 < stage.targets:
        best_of_rows(stage, min(first, stage.targets - ROWS), ROWS, before, deltas, pointers, numbers)
        first += ROWS
    if first < stage.targets:
        best_of_rows(stage, stage.targets - 2, 2, before, deltas, pointers, numbers)


cdef inline void best_of_rows(
    const Stage* stage, int first, int rows, const Wide* before, Wide* deltas, Pointers* pointers, const Numbers* numbers
) noexcept nogil:
    """So many targets of a full matrix, from the `first` on."""
    cdef const vec* weight = numbers.plain_weights + stage.into.corner + first
    cdef vec number = splat(0.0)
    cdef Best best[ROWS]
    cdef Py_ssize_t source, row
    for row in range(rows):
        best[row] = no_arc()
    for source in range(stage.sources):
        for row in range(rows):
            best[row] = better(best[row], before[source].exponent + weight[row], number)
        weight, number = weight + stage.targets, number + 1.0
    for row in range(rows):
        arrive(best[row], stage, first + row, numbers.factors, deltas, pointers)


cdef inline Span best_forward(
    const Step* step, const Wide* before, Span live, Wide* row, Pointers* pointers, Numbers* numbers
) noexcept nogil:
    """As `forward`, for a step's rows of deltas and of back pointers."""
    cdef const Stage* stage
    cdef int k
    for k in range(step.stage_count):
        stage = &step.stages[k]
        if numbers.alive:
            follow_survivors(stage, live, numbers)
        live = reach(stage, live)
        zero_outside(row + stage.layer, stage.targets, live)
        if stage.into.down and not numbers.alive:
            best_by_matrix(stage, before, row + stage.layer, pointers + stage.layer, numbers)
        else:
            best_by_lists(stage, live, before, row + stage.layer, pointers + stage.layer, numbers)
        before = row + stage.layer
    return live


@cython.final
cdef class Viterbi(WholeFrontier):
    """Its program must keep the inner layers. Its `log_likelihoods` are those of the best paths."""
    cdef Wide* rows  # two rows of deltas, which the frames use in turn
    cdef Pointers* pointers  # a row for an ending, and then one for each frame that is traced
    cdef Py_ssize_t capacity
    cdef bint has_path[LANES]

    def __init__(self, Program program, jobs, log_entries, log_likelihoods, first_impossible, double beam):
        WholeFrontier.__init__(self, program, jobs, log_entries, log_likelihoods, first_impossible, beam)
        self.rows = self.allocate(2 * program.row)
        fill(self.rows, 0, 2 * program.row, zero())
        fill(self.ending_row, 0, program.row, zero())

    def score(self, frames, carry):
        cdef Py_ssize_t group
        self.prepare(frames, carry, None, False)
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, False)

    def trace(self, frames, carry, path, int[::1] states=None):
        """Fill `path` as `paths.paths_along` describes it.

        For pieces of a sequence, `states` has each path's state after the frames, or -1 for the best one, and then
        before them. If only that is wanted, `path` may be None.
        """
        cdef Py_ssize_t group, t
        cdef int lane
        self.prepare(frames, carry, path, True)
        if states is not None and len(states) != len(self.lengths):
            raise ValueError("the states do not fit the jobs")
        with nogil:
            for group in range(self.groups()):
                self.go_forward(group * LANES, True)
                if states is not None:
                    for lane in range(self.busy_lanes()):
                        if self.length[lane] > self.stop:
                            self.start_path(lane, states[self.job + lane])
                for t in range(min(self.stop, self.longest) - 1, self.start - 1, -1):
                    self.walk_back(t)
                if states is not None:
                    for lane in range(self.busy_lanes()):
                        states[self.job + lane] = self.state[lane]

    cdef prepare(self, frames, carry, path, bint traces):
        """Begin a call, and make room for its back pointers."""
        self.begin(frames, carry)
        self.take_path(path)
        cdef Py_ssize_t rows = min(self.stop, self.lengths[0]) - self.start + 1 if traces else 1
        if rows > self.capacity:
            self.capacity, self.pointers = rows, <Pointers*> self.allocate(rows * self.program.row // 4 + 1)

    cdef void convert_weights(self) noexcept nogil:
        cdef Py_ssize_t w
        for w in range(self.program.weights.shape[0]):
            self.numbers.plain_weights[w] = self.numbers.plain_weights[w] * LOG2_E

    cdef inline Wide* deltas(self, Py_ssize_t t) noexcept nogil:
        return self.rows + (t & 1) * self.program.row

    cdef inline Pointers* pointers_at(self, Py_ssize_t t) noexcept nogil:
        return self.pointers + (t - self.start + 1) * self.program.row

    cdef int go_forward(self, Py_ssize_t job, bint traces) except -1 nogil:
        """The forward pass of the jobs from `job` on. Unless it `traces`, its back pointers are not kept."""
        self.load_jobs(job)
        cdef Py_ssize_t t, stop = min(self.stop, self.longest)
        cdef Span live = self.enter(self.deltas(self.start - 1))
        cdef Pointers* pointers
        for t in range(self.start, stop):
            self.load_log_scores(t)
            pointers = self.pointers_at(t) if traces else self.pointers
            live = best_forward(self.program.frame(t).steps, self.deltas(t - 1), live, self.deltas(t), pointers, &self.numbers)
            if self.beam:
                live = self.prune(self.deltas(t), live)
            if self.any_finishing(t):
                self.finish(t, live)
        self.leave(self.deltas(stop - 1), stop - 1)

    cdef void finish(self, Py_ssize_t t, Span live) noexcept nogil:
        """Take the lanes whose last frame is t through their ending, and back again to the state that their path ends in."""
        cdef const Step* ending = self.program.ending(t).steps
        cdef Numbers unpruned = self.numbers
        cdef int lane, k
        unpruned.alive = NULL
        best_forward(ending, self.deltas(t), live, self.ending_row, self.pointers, &unpruned)
        self.store_total(self.ending_row[0], self.finishing(t), t + 1)
        for lane in range(LANES):
            if self.length[lane] == t + 1:
                self.state[lane], self.has_path[lane] = 0, lanes_of(&self.ending_row[0].exponent)[lane] > -INFINITY
                for k in range(ending.stage_count - 1 if self.has_path[lane] else -1, -1, -1):
                    self.follow(&ending.stages[k], self.pointers, lane, self.ending_place(lane), k)

    cdef void start_path(self, int lane, int state) noexcept nogil:
        """End a lane's path in this state of the last frame or, if that is not a possible one, in the best."""
        cdef const Wide* deltas = self.deltas(self.stop - 1)
        cdef int s, size = self.program.frontier_size(self.stop - 1)
        if not (0 <= state < size and lanes_of(&deltas[state].exponent)[lane] > -INFINITY):
            state = 0
            for s in range(size):
                if lanes_of(&deltas[s].exponent)[lane] > lanes_of(&deltas[state].exponent)[lane]:
                    state = s
        self.state[lane], self.has_path[lane] = state, lanes_of(&deltas[state].exponent)[lane] > -INFINITY

    cdef inline void walk_back(self, Py_ssize_t t) noexcept nogil:
        """Take every lane's path back through frame t."""
        cdef const Step* step = self.program.frame(t).steps
        cdef const Pointers* pointers = self.pointers_at(t)
        cdef Stage stage
        cdef int lane, k
        for k in range(step.stage_count - 1, -1, -1):
            stage = step.stages[k]
            for lane in range(LANES):
                if t < self.length[lane] and self.has_path[lane]:
                    self.follow(&stage, pointers, lane, self.first_row[lane] + t, k)

    cdef inline void follow(self, const Stage* stage, const Pointers* pointers, int lane, Py_ssize_t place, int k) noexcept nogil:
        """Take a lane's path back through the stage number k of a step, along its state's back pointer."""
        cdef int state = self.state[lane]
        self.take_arc(stage, stage.into.starts[state] + pointers[stage.layer + state].lane[lane], lane, place, k)
