# Moving numbers between the caller's arrays, which hold one job after another, and the lanes of vectors.

cdef struct Column:  # kernel_runs.Column: a job's frame t is the row first_rows[job] + t - first_frame
    double* data
    Py_ssize_t first_frame, rows
    int first_slot, slots, lag
    double* lanes[LANES]  # for each job in the lanes, its row first_rows[job]


cdef class Kernel:
    """Runs jobs, longest first, LANES at a time. Jobs that all have the frames can be run in windows of them."""
    cdef Program program
    cdef const Py_ssize_t[::1] lengths, first_rows, entry_rows
    cdef const double[:, ::1] log_entries
    cdef double[::1] log_likelihoods
    cdef Py_ssize_t[::1] first_impossible
    cdef double[:, ::1] counts
    cdef const double[::1] job_weights
    cdef double sharpness  # every probability is raised to this power
    cdef list memory  # what the pointers point to
    cdef Numbers numbers
    cdef vec* entries
    cdef vec* weight_counts
    cdef Py_ssize_t spent  # work since the last look for Ctrl-C
    # The present call: the frames start:stop, with their columns, and the carry if there is one.
    cdef Py_ssize_t start, stop
    cdef bytearray column_memory
    cdef Column* scores
    cdef Column* outputs
    cdef int score_count, output_count
    cdef double[:, ::1] carry
    # The jobs now in the lanes, from `job` on. An idle lane has length 0.
    cdef Py_ssize_t job, longest, shortest
    cdef Py_ssize_t length[LANES]
    cdef Py_ssize_t first_row[LANES]
    cdef Py_ssize_t entry_row[LANES]
    cdef vec lane_lengths

    def __init__(self, Program program, jobs, log_entries, log_likelihoods, first_impossible):
        """The arguments are the fields of a `runs.Run`. The last two are written to."""
        self.program, self.log_entries = program, log_entries
        self.lengths, self.first_rows, self.entry_rows = jobs.lengths, jobs.first_rows, jobs.entry_rows
        self.log_likelihoods, self.first_impossible = log_likelihoods, first_impossible
        self.check_jobs()
        self.memory, self.counts, self.sharpness, self.entry_row[0] = [], None, 1.0, -1
        # A short call is mostly this set-up, so arrays of one type share an allocation. A Wide holds two vecs.
        cdef Py_ssize_t weights = program.weights.shape[0]
        self.numbers.weights = self.allocate(weights + 2 * program.slots + 2 * program.layer)
        self.numbers.factors = self.numbers.weights + weights
        self.numbers.posteriors = self.numbers.factors + program.slots
        self.numbers.beta = self.numbers.posteriors + program.slots
        self.numbers.spare = self.numbers.beta + program.layer
        self.numbers.spans = <Span*> self.allocate(program.depth + 1)
        self.entries = <vec*> self.allocate((weights + program.entries) // 2 + 1)
        self.weight_counts = self.entries + program.entries + 1
        self.numbers.plain_weights = <vec*> self.allocate(weights // 2 + program.layer + 1)
        self.numbers.plain = self.numbers.plain_weights + weights
        self.numbers.factors[0] = one()
        fill(self.numbers.posteriors, 0, program.slots, nothing())

    cdef check_jobs(self):
        """The kernels do not check their indices as they go, so it is done once, here."""
        cdef Py_ssize_t j, count = self.lengths.shape[0]
        if not count == len(self.first_rows) == len(self.entry_rows) == len(self.log_likelihoods) == len(self.first_impossible):
            raise ValueError("the jobs' arrays differ in length")
        if self.log_entries.shape[1] != self.program.entries + 1:
            raise ValueError("the entries belong to another plan")
        for j in range(count):
            if not (0 < self.lengths[j] <= self.lengths[max(j - 1, 0)] and 0 <= self.entry_rows[j] < len(self.log_entries)):
                raise ValueError("jobs must come longest first, each with a row of entries")

    def count_into(self, counts, job_weights):
        """Make smoothing add each job's expected counts, times its weight, to its row of `counts`."""
        if counts.shape != (self.log_entries.shape[0], self.log_entries.shape[1]) or len(job_weights) != len(self.lengths):
            raise ValueError("the counts or the weights do not fit the jobs")
        self.counts, self.job_weights = counts, job_weights

    def new_carry(self):
        """Room for the belief between two windows: a mantissa and an exponent for each number."""
        return np.zeros((self.carry_size(), 2))

    cdef Py_ssize_t carry_size(self):
        return self.program.layer

    cdef Wide* allocate(self, Py_ssize_t count) except NULL:
        """Zeroed numbers that live as long as the kernel."""
        cdef Vectors memory = Vectors(2 * count)
        self.memory.append(memory)
        return <Wide*> memory.data

    cdef begin(self, frames, double[:, ::1] carry):
        """Take up the work of one call, which is a `kernel_runs.Frames`."""
        self.start, self.stop, scores, outputs = frames
        if carry is None and self.start:
            raise ValueError("a later window needs the carry")
        self.check_carry(carry)
        self.carry, self.score_count, self.output_count = carry, len(scores), len(outputs)
        self.column_memory = bytearray((len(scores) + len(outputs) + 1) * sizeof(Column))
        self.scores = <Column*> <char*> self.column_memory
        self.outputs = self.scores + self.score_count
        cdef Py_ssize_t c
        for c, column in enumerate(scores + outputs):
            self.read_column(&self.scores[c], column)

    cdef check_carry(self, double[:, ::1] carry):
        """The carries of several jobs lie end to end."""
        if carry is not None and (carry.shape[0], carry.shape[1]) != (len(self.lengths) * self.carry_size(), 2):
            raise ValueError("each job needs a carry of its own program")

    cdef read_column(self, Column* column, described):
        cdef double[:, ::1] array
        cdef Py_ssize_t j, first, end
        array, column.first_slot, column.lag, column.first_frame = described
        column.data, column.rows, column.slots = &array[0, 0], array.shape[0], array.shape[1]
        if not 0 < column.first_slot <= self.program.slots - column.slots:
            raise ValueError("an array has slots that the program lacks")
        for j in range(self.lengths.shape[0]):
            first = self.first_rows[j] + max(self.start - column.lag, 0) - column.first_frame
            end = self.first_rows[j] + min(self.stop, self.lengths[j]) - column.first_frame
            if first < 0 or end > column.rows:
                raise ValueError("an array lacks some of a job's frames")

    cdef void load_carry(self, Wide* numbers, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        self.load_from(self.carry, numbers, first, count)

    cdef void store_carry(self, const Wide* numbers, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        self.store_into(self.carry, numbers, first, count)

    cdef void load_from(self, double[:, ::1] carry, Wide* numbers, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, own, size = carry.shape[0] // self.lengths.shape[0]
        cdef int lane
        for lane in range(LANES):
            own = (self.job + lane if self.job + lane < self.lengths.shape[0] else self.job) * size + first
            for i in range(count):
                lanes_of(&numbers[i].mantissa)[lane] = carry[own + i, 0]
                lanes_of(&numbers[i].exponent)[lane] = carry[own + i, 1]

    cdef void store_into(self, double[:, ::1] carry, const Wide* numbers, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, own, size = carry.shape[0] // self.lengths.shape[0]
        cdef int lane
        for lane in range(self.busy_lanes()):
            own = (self.job + lane) * size + first
            for i in range(count):
                carry[own + i, 0] = lanes_of(&numbers[i].mantissa)[lane]
                carry[own + i, 1] = lanes_of(&numbers[i].exponent)[lane]

    cdef inline Py_ssize_t groups(self) noexcept nogil:
        """How many times the lanes are filled."""
        return (self.lengths.shape[0] + LANES - 1) // LANES

    cdef inline int busy_lanes(self) noexcept nogil:
        """How many of the lanes have a job of their own."""
        return min(<Py_ssize_t> LANES, self.lengths.shape[0] - self.job)

    cdef void load_jobs(self, Py_ssize_t job) noexcept nogil:
        """Put the jobs from `job` on in the lanes. An idle lane works on a copy of the first, and is ignored."""
        cdef Py_ssize_t own
        cdef int lane, c
        cdef bint same_tables = True
        self.job, self.longest = job, self.lengths[job]
        self.shortest = self.lengths[job + self.busy_lanes() - 1]
        for lane in range(LANES):
            own = job + lane if job + lane < self.lengths.shape[0] else job
            same_tables = same_tables and self.entry_row[lane] == self.entry_rows[own]
            self.first_row[lane], self.entry_row[lane] = self.first_rows[own], self.entry_rows[own]
            self.set_length(lane, self.lengths[own] if own == job + lane else 0)
            for c in range(self.score_count + self.output_count):
                self.scores[c].lanes[lane] = self.scores[c].data + self.first_row[lane] * self.scores[c].slots
        if not same_tables:
            self.load_weights()
        self.numbers.plain_pause = 0

    cdef inline void set_length(self, int lane, Py_ssize_t length) noexcept nogil:
        self.length[lane] = length
        lanes_of(&self.lane_lengths)[lane] = length

    cdef void load_weights(self) noexcept nogil:
        """Multiply each lane's table entries together into the weights of the arcs."""
        cdef Py_ssize_t w, e
        cdef int lane, k
        cdef vec log_weight
        for lane in range(LANES):
            for e in range(self.log_entries.shape[1]):
                lanes_of(&self.entries[e])[lane] = self.log_entries[self.entry_row[lane], e]
        for w in range(self.program.weights.shape[0]):
            log_weight = splat(0.0)
            for k in range(self.program.weights.shape[1]):
                log_weight = log_weight + self.entries[self.program.weights[w, k]]
            self.numbers.plain_weights[w] = log_weight
        self.convert_weights()

    cdef void convert_weights(self) noexcept nogil:
        """Turn the logarithms in `plain_weights` into the forms that the recursions take."""
        cdef Py_ssize_t w
        for w in range(self.program.weights.shape[0]):
            self.numbers.weights[w] = wide_exp(self.numbers.plain_weights[w] * self.sharpness)
            self.numbers.plain_weights[w] = as_plain(self.numbers.weights[w], splat(0.0))

    cdef inline int load_log_scores(self, Py_ssize_t t) except -1 nogil:
        """Put frame t's scores, which are logarithms, in the place of their factors' exponents."""
        cdef const double* rows[LANES]
        cdef const Column* column
        cdef Wide* factors
        cdef Lanes gathered
        cdef Py_ssize_t c, lane, slot, slots, first
        for c in range(self.score_count):
            column = &self.scores[c]
            factors, slots = self.numbers.factors + column.first_slot, column.slots
            for lane in range(LANES):
                rows[lane] = column.lanes[lane]
            if t >= self.shortest:  # A lane whose job has ended repeats lane 0.
                for lane in range(LANES):
                    rows[lane] = column.lanes[lane if t < self.length[lane] else 0]
            first = (t - column.first_frame) * slots
            for slot in range(slots):
                for lane in range(LANES):
                    gathered.lane[lane] = rows[lane][first + slot]
                factors[slot].exponent = gathered.whole
        return spend(&self.spent, self.program.work)

    cdef int load_scores(self, Py_ssize_t t) except -1 nogil:
        """Make frame t's scores the values of their factors."""
        cdef Wide* factors = self.numbers.factors
        cdef double sharpness = self.sharpness
        cdef Py_ssize_t c, slot
        self.load_log_scores(t)
        for c in range(self.score_count):
            for slot in range(self.scores[c].first_slot, self.scores[c].first_slot + self.scores[c].slots):
                factors[slot] = wide_exp(factors[slot].exponent * sharpness)
        return 0

    cdef void store_posteriors(self, Py_ssize_t t, bint ending) noexcept nogil:
        """Write out, and clear, what step t (or the ending that takes its place) has added up."""
        cdef const Column* column
        cdef Wide* posteriors
        cdef double* row
        cdef int c, lane, slot, slots
        for c in range(self.output_count):
            column = &self.outputs[c]
            posteriors, slots = self.numbers.posteriors + column.first_slot, column.slots
            if t < column.lag or (ending and not column.lag):
                continue
            if self.numbers.keep_range:
                for slot in range(slots):
                    posteriors[slot].mantissa = narrow(posteriors[slot])
            for lane in range(LANES):
                if (t == self.length[lane] != 0) if ending else (t < self.length[lane]):
                    row = column.lanes[lane] + (t - column.lag - column.first_frame) * slots
                    for slot in range(slots):
                        row[slot] = lanes_of(&posteriors[slot].mantissa)[lane]
            fill(posteriors, 0, slots, nothing())

    cdef void start_counting(self) noexcept nogil:
        """If counts are wanted, make the backward pass add them up from zero."""
        cdef Py_ssize_t w
        if self.counts is not None:
            self.numbers.counts = self.weight_counts
            for w in range(self.program.weights.shape[0]):
                self.weight_counts[w] = splat(0.0)

    cdef void store_counts(self, vec mask) noexcept nogil:
        """Stop counting, and hand over the counts of the lanes `mask`. A weight's count goes to each of its entries."""
        cdef Py_ssize_t w, e
        cdef int lane, k
        if self.numbers.counts == NULL:
            return
        self.numbers.counts = NULL
        for e in range(self.counts.shape[1]):
            self.entries[e] = splat(0.0)
        for w in range(self.program.weights.shape[0]):
            for k in range(self.program.weights.shape[1]):
                e = self.program.weights[w, k]
                self.entries[e] = self.entries[e] + self.weight_counts[w]
        for lane in range(LANES):
            if lanes_of(&mask)[lane]:
                for e in range(self.counts.shape[1]):
                    self.counts[self.entry_row[lane], e] += self.job_weights[self.job + lane] * lanes_of(&self.entries[e])[lane]

    cdef void store_total(self, Wide probability, vec mask, Py_ssize_t t) noexcept nogil:
        """Report the probability of the frames up to t, in the lanes `mask`."""
        cdef vec logs = wide_log(probability.mantissa, probability.exponent)
        cdef int lane
        for lane in range(LANES):
            if lanes_of(&mask)[lane]:
                self.log_likelihoods[self.job + lane] = lanes_of(&logs)[lane]
                if lanes_of(&logs)[lane] == -INFINITY and self.first_impossible[self.job + lane] < 0:
                    self.first_impossible[self.job + lane] = t

    cdef inline vec running(self, Py_ssize_t t) noexcept nogil:
        """1 in the lanes whose job has a frame t, else 0."""
        return if_greater(self.lane_lengths, splat(t), splat(1.0), splat(0.0))

    cdef inline vec finishing(self, Py_ssize_t t) noexcept nogil:
        """1 in the lanes whose job's last frame is t, else 0."""
        return self.running(t) - self.running(t + 1)

    cdef inline bint any_finishing(self, Py_ssize_t t) noexcept nogil:
        return t + 1 >= self.shortest and any_greater(self.finishing(t), splat(0.0))


cdef inline Wide nothing() noexcept nogil:
    """A zero that posteriors can be added to, whether as Wide numbers or as plain mantissas."""
    return wide(splat(0.0), splat(-INFINITY))
