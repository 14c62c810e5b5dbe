# Moving numbers between the caller's arrays, which hold one job after another, and the lanes of vectors.

cdef struct Column:  # a (frames, slots) array; a job's frame t is its row firsts[job] + t - origin
    double* data
    Py_ssize_t origin, rows
    int slot, slots, lag


cdef class Pass:
    """Runs jobs, longest first, LANES at a time. `start:stop` are the frames to do now; the rest of a longer job is
    reached through the carry, which holds the frontier between calls."""
    cdef Program program
    cdef const Py_ssize_t[::1] lengths, firsts, bindings
    cdef const double[:, ::1] log_entries
    cdef double[:, ::1] counts
    cdef double[::1] totals
    cdef Py_ssize_t[::1] deaths
    cdef list kept
    cdef bytearray column_memory
    cdef Column* scores
    cdef Column* outputs
    cdef int score_count, output_count
    cdef Py_ssize_t start, stop, spent
    cdef double sharpness
    cdef Numbers numbers
    cdef vec* entries
    cdef vec* weight_counts
    # The jobs now in the lanes. An idle lane has length 0.
    cdef Py_ssize_t job, longest
    cdef Py_ssize_t length[LANES]
    cdef Py_ssize_t first[LANES]
    cdef Py_ssize_t binding[LANES]
    cdef vec lane_lengths

    def __init__(self, Program program, lengths, firsts, bindings, log_entries, counts, log_likelihoods, deaths):
        """Job j has the table entries log_entries[bindings[j]] and, unless `counts` is None, adds to counts[bindings[j]].

        deaths[j] is set to the first frame at which filtering finds the job impossible.
        """
        if not (
            len(lengths) == len(firsts) == len(bindings) == len(log_likelihoods) == len(deaths)
            and log_entries.shape[1] == program.entries + 1
            and (counts is None or counts.shape == log_entries.shape)
        ):
            raise ValueError("the jobs' arrays do not fit together")
        self.program, self.lengths, self.firsts, self.bindings = program, lengths, firsts, bindings
        self.log_entries, self.counts, self.totals, self.deaths = log_entries, counts, log_likelihoods, deaths
        cdef Py_ssize_t j, weights = program.products.shape[0]
        for j in range(self.lengths.shape[0]):
            if not (0 < self.lengths[j] <= self.lengths[max(j - 1, 0)] and 0 <= self.bindings[j] < self.log_entries.shape[0]):
                raise ValueError("jobs must come longest first, each with a row of entries")
        self.kept, self.sharpness, self.binding[0] = [], 1.0, -1
        self.numbers.weights = self.allocate(weights + 2 * program.board + 2 * program.layer)
        self.numbers.board = self.numbers.weights + weights
        self.numbers.posteriors = self.numbers.board + program.board
        self.numbers.beta = self.numbers.posteriors + program.board
        self.numbers.spare = self.numbers.beta + program.layer
        self.numbers.spans = <Span*> self.allocate(program.depth + 1)
        self.entries = <vec*> self.allocate((weights + program.entries) // 2 + 1)
        self.weight_counts = self.entries + program.entries + 1
        self.numbers.plain_weights = <vec*> self.allocate(weights // 2 + program.layer + 1)
        self.numbers.plain = self.numbers.plain_weights + weights
        self.numbers.board[0] = one()
        fill(self.numbers.posteriors, 0, program.board, self.nothing())

    cdef inline Wide nothing(self) noexcept nogil:
        return wide(splat(0.0), splat(-INFINITY))

    cdef Wide* allocate(self, Py_ssize_t count) except NULL:
        cdef Vectors memory = Vectors(2 * count)
        self.kept.append(memory)
        return <Wide*> memory.data

    cdef window(self, Py_ssize_t start, Py_ssize_t stop, scores, outputs):
        """`scores` and `outputs` list (array, first board slot, lag, origin)."""
        if start and self.lengths.shape[0] > 1:
            raise ValueError("only a single job can be run in parts")
        self.start, self.stop, self.score_count, self.output_count = start, stop, len(scores), len(outputs)
        self.column_memory = bytearray((len(scores) + len(outputs) + 1) * sizeof(Column))
        self.scores = <Column*> <char*> self.column_memory
        self.outputs = self.scores + self.score_count
        self.describe(self.scores, [*scores, *outputs])

    cdef describe(self, Column* column, arrays):
        cdef double[:, ::1] array
        cdef Py_ssize_t j
        for array, column.slot, column.lag, column.origin in arrays:
            column.data, column.rows, column.slots = &array[0, 0], array.shape[0], array.shape[1]
            if not 0 < column.slot <= self.program.board - column.slots:
                raise ValueError("an array does not fit the board")
            for j in range(self.lengths.shape[0]):
                if (
                    self.firsts[j] + max(self.start - column.lag, 0) < column.origin
                    or self.firsts[j] + min(self.stop, self.lengths[j]) - column.origin > column.rows
                ):
                    raise ValueError("an array lacks some of a job's frames")
            column += 1

    cdef void load_jobs(self, Py_ssize_t job) noexcept nogil:
        cdef Py_ssize_t w, e, own
        cdef int lane, k
        cdef bint same = True
        cdef vec log_weight
        self.job, self.longest = job, self.lengths[job]
        for lane in range(LANES):
            own = job + lane if job + lane < self.lengths.shape[0] else job
            same = same and self.binding[lane] == self.bindings[own]
            self.length[lane] = self.lengths[own] if own == job + lane else 0
            self.first[lane], self.binding[lane] = self.firsts[own], self.bindings[own]
            lanes_of(&self.lane_lengths)[lane] = self.length[lane]
        if not same:
            for lane in range(LANES):
                for e in range(self.log_entries.shape[1]):
                    lanes_of(&self.entries[e])[lane] = self.log_entries[self.binding[lane], e]
            for w in range(self.program.products.shape[0]):
                log_weight = splat(0.0)
                for k in range(self.program.products.shape[1]):
                    log_weight = log_weight + self.entries[self.program.products[w, k]]
                self.numbers.weights[w] = as_exponent(log_weight) if self.numbers.maximise else wide_exp(log_weight * self.sharpness)
                self.numbers.plain_weights[w] = as_plain(self.numbers.weights[w], splat(0.0))
        self.numbers.resting = 0

    cdef int load_scores(self, Py_ssize_t t) except -1 nogil:
        """Put frame t on the board. A lane whose job has ended repeats lane 0; nothing is kept from it."""
        cdef const double* rows[LANES]
        cdef const Column* column
        cdef Wide* board
        cdef Lanes gathered
        cdef double sharpness
        cdef int c, lane, slot, slots
        for c in range(self.score_count):
            column = &self.scores[c]
            board = self.numbers.board + column.slot
            for lane in range(LANES):
                rows[lane] = column.data + (self.first[lane if t < self.length[lane] else 0] + t - column.origin) * column.slots
            slots, sharpness = column.slots, self.sharpness
            for slot in range(slots):
                for lane in range(LANES):
                    gathered.lane[lane] = rows[lane][slot]
                board[slot].exponent = gathered.whole
            if self.numbers.maximise:
                for slot in range(slots):
                    board[slot] = as_exponent(board[slot].exponent)
            else:
                for slot in range(slots):
                    board[slot] = wide_exp(board[slot].exponent * sharpness)
        return spend(&self.spent, self.program.work)

    cdef void store_posteriors(self, Py_ssize_t t, bint ending) noexcept nogil:
        """Write out, and clear, what step t (or the ending that takes its place) has added up."""
        cdef const Column* column
        cdef Wide* posteriors
        cdef double* row
        cdef int c, lane, slot, slots
        for c in range(self.output_count):
            column = &self.outputs[c]
            posteriors, slots = self.numbers.posteriors + column.slot, column.slots
            if t < column.lag or (ending and not column.lag):
                continue
            if self.numbers.keep_range:
                for slot in range(column.slots):
                    posteriors[slot].mantissa = narrow(posteriors[slot])
            for lane in range(LANES):
                if (t == self.length[lane]) if ending else (t < self.length[lane]):
                    row = column.data + (self.first[lane] + t - column.lag - column.origin) * column.slots
                    for slot in range(slots):
                        row[slot] = lanes_of(&posteriors[slot].mantissa)[lane]
            fill(posteriors, 0, column.slots, self.nothing())

    cdef void start_counting(self) noexcept nogil:
        cdef Py_ssize_t w
        if self.counts is not None:
            self.numbers.counts = self.weight_counts
            for w in range(self.program.products.shape[0]):
                self.weight_counts[w] = splat(0.0)

    cdef void store_counts(self) noexcept nogil:
        """A weight is a product of entries, so its count goes to each of them."""
        cdef Py_ssize_t w, e
        cdef int lane, k
        if self.numbers.counts == NULL:
            return
        self.numbers.counts = NULL
        for e in range(self.counts.shape[1]):
            self.entries[e] = splat(0.0)
        for w in range(self.program.products.shape[0]):
            for k in range(self.program.products.shape[1]):
                e = self.program.products[w, k]
                self.entries[e] = self.entries[e] + self.weight_counts[w]
        for lane in range(LANES):
            for e in range(self.counts.shape[1] if self.length[lane] else 0):
                self.counts[self.binding[lane], e] += lanes_of(&self.entries[e])[lane]

    cdef inline vec running(self, Py_ssize_t t) noexcept nogil:
        """1 in the lanes whose job has a frame t, else 0."""
        return if_greater(self.lane_lengths, splat(t), splat(1.0), splat(0.0))

    cdef inline vec finishing(self, Py_ssize_t t) noexcept nogil:
        """1 in the lanes whose job's last frame is t, else 0."""
        return self.running(t) - self.running(t + 1)

    cdef inline bint any_finishing(self, Py_ssize_t t) noexcept nogil:
        return any_greater(self.finishing(t), splat(0.0))

    cdef void store_total(self, Wide probability, vec mask, Py_ssize_t t) noexcept nogil:
        cdef vec logs = wide_log(probability.mantissa, probability.exponent)
        cdef int lane
        for lane in range(LANES):
            if lanes_of(&mask)[lane]:
                self.totals[self.job + lane] = lanes_of(&logs)[lane]
                if lanes_of(&logs)[lane] == -INFINITY and self.deaths[self.job + lane] < 0:
                    self.deaths[self.job + lane] = t
