# The Kalman filter and smoother, for frames whose systems are known.
#
# Covariances do not depend on the values. So roots are numbered, and what a kind of frame makes of a root is
# remembered. Sequences with the same gaps share that work, and it ends when a root no longer changes.

cdef double SETTLED = 2e-14  # a root that changes by less than this share has reached its steady state
cdef Py_ssize_t REMEMBERED = 1 << 21  # doubles, in each store


@cython.final
cdef class Roots:
    """A growing list of square roots. Number 0 is the identity."""
    cdef double* data
    cdef Py_ssize_t size, count, room

    def __init__(self, Py_ssize_t size):
        self.size = size
        self.make_room()
        make_identity(self.root(0), size)
        self.count = 1

    def __dealloc__(self):
        free(self.data)

    cdef inline Matrix root(self, Py_ssize_t number) noexcept nogil:
        return Matrix(self.data + number * self.size * padded(self.size), padded(self.size))

    cdef inline bint is_crowded(self) noexcept nogil:
        return self.count * self.size * padded(self.size) > REMEMBERED

    cdef int make_room(self) except -1 nogil:
        cdef void* larger = realloc(self.data, ((2 * self.room + 8) * self.size * padded(self.size) + 1) * sizeof(double))
        if not larger:
            with gil:
                raise MemoryError
        self.data, self.room = <double*> larger, 2 * self.room + 8
        return 0

    cdef Py_ssize_t number_of(self, Matrix new, Py_ssize_t before) except -1 nogil:
        """`before` if the new root is the same to rounding, and otherwise a new number."""
        cdef Py_ssize_t c
        if self.is_same(new, self.root(before)):
            return before
        if self.count == self.room:
            self.make_room()
        for c in range(self.size):
            copy(column(self.root(self.count), c), column(new, c), padded(self.size))
        self.count += 1
        return self.count - 1

    cdef bint is_same(self, Matrix new, Matrix old) noexcept nogil:
        cdef Py_ssize_t i, c
        for c in range(self.size):
            for i in range(c, self.size):
                if not fabs(column(new, c)[i] - column(old, c)[i]) <= SETTLED * (fabs(column(old, c)[i]) + column(old, i)[i]):
                    return False
        return True

    cdef Py_ssize_t keep_only(self, Py_ssize_t number) noexcept nogil:
        """Forget all but the identity and one root, and return that root's new number."""
        copy(self.root(1).data, self.root(number).data, self.size * padded(self.size))
        self.count = 2
        return 1


cdef struct Memo:
    Py_ssize_t kind, root, later  # what was asked; `kind` is -1 in an empty memo
    Py_ssize_t result  # the number of the root that came of it, or -1 if it has none yet
    Step step
    double* memory


@cython.final
cdef class Memos:
    """A cache with one place for each question. A new answer replaces the one that was in its place."""
    cdef Memo* memos
    cdef Py_ssize_t count
    cdef object memory

    def __init__(self, Py_ssize_t size, Py_ssize_t frames):
        cdef Py_ssize_t i
        cdef double[::1] numbers
        self.count = 1
        while self.count < min(frames, 4096) and 2 * self.count * size <= REMEMBERED:
            self.count *= 2
        self.memory = numbers = np.empty(self.count * size + 8)
        self.memos = <Memo*> realloc(NULL, self.count * sizeof(Memo))
        if not self.memos:
            raise MemoryError
        for i in range(self.count):
            self.memos[i].memory = <double*> ((<size_t> &numbers[0] + 63) & ~(<size_t> 63)) + i * size
        self.forget()

    def __dealloc__(self):
        free(self.memos)

    cdef void forget(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count):
            self.memos[i].kind = -1

    cdef inline bint find(self, Memo** found, Py_ssize_t kind, Py_ssize_t root, Py_ssize_t later) noexcept nogil:
        """Point to the question's memo, and say whether it holds the answer."""
        cdef Memo* memo = &self.memos[(root + 1543 * kind + 4 * later) & (self.count - 1)]
        found[0] = memo
        if memo.kind == kind and memo.root == root and memo.later == later:
            return True
        memo.kind, memo.root, memo.later, memo.result = kind, root, later, -1
        return False


@cython.final
cdef class Kalman:
    """One pass over some sequences. Afterwards `log_likelihoods` and `first_impossible` have an entry for each."""
    cdef Systems systems
    cdef const Py_ssize_t[::1] chosen, kinds
    cdef Roots filtered, smoothed
    cdef Memos steps, spreads
    cdef Matrix work, trail  # the trail has each frame's filtered means of the carried rows
    cdef Py_ssize_t[::1] trail_roots
    cdef double* rows
    cdef double* mean
    cdef Py_ssize_t spent
    cdef list memory
    cdef readonly object log_likelihoods, first_impossible

    def __init__(self, Systems systems, chosen, kinds):
        """`chosen` is each frame's system. Frames of one kind have the same system and observe the same values."""
        cdef Py_ssize_t longest = np.diff(systems.bounds).max() if systems.smooths else 0
        if not len(chosen) == len(kinds) == systems.values.shape[0]:
            raise ValueError("every frame needs a system and a kind")
        self.systems, self.chosen, self.kinds, self.memory = systems, chosen, kinds, []
        self.filtered, self.smoothed = Roots(systems.states), Roots(systems.states)
        self.steps = Memos(systems.step_size(), len(kinds))
        self.spreads = Memos(systems.outputs * padded(systems.outputs), len(kinds))
        self.work = new_matrix(self.memory, systems.carried(), systems.width)
        self.trail, self.trail_roots = new_matrix(self.memory, systems.carried(), longest), np.empty(longest, np.intp)
        self.rows = new_matrix(self.memory, systems.height, 1).data
        self.mean = new_matrix(self.memory, systems.states, 1).data
        self.log_likelihoods = np.zeros(systems.bounds.shape[0] - 1)
        self.first_impossible = np.full(systems.bounds.shape[0] - 1, -1, np.intp)

    def run(self, Results results=None, const double[:, ::1] draws=None):
        """Score, and filter or smooth into `results`. With (frames, width) standard normal `draws`, the smoothed means
        are a sample from the posterior instead."""
        cdef double[::1] scores = self.log_likelihoods
        cdef Py_ssize_t[::1] impossible = self.first_impossible
        cdef Py_ssize_t sequence
        cdef const double* noise = NULL
        if draws is not None:
            if draws.shape[0] != self.kinds.shape[0] or draws.shape[1] != self.systems.width:
                raise ValueError("the draws do not fit the frames")
            noise = &draws[0, 0]
        with nogil:
            for sequence in range(scores.shape[0]):
                if self.filtered.is_crowded() or self.smoothed.is_crowded():
                    self.forget(0)
                self.forward(sequence, results, &scores[sequence], &impossible[sequence])
                if self.systems.smooths and impossible[sequence] < 0:
                    self.backward(sequence, results, noise)

    cdef int forward(self, Py_ssize_t sequence, Results results, double* score, Py_ssize_t* impossible) except -1 nogil:
        cdef Py_ssize_t first = self.systems.bounds[sequence], frame, root = 0
        cdef Memo* memo
        cdef double total = 0
        clear(self.mean, padded(self.systems.states))
        for frame in range(first, self.systems.bounds[sequence + 1]):
            if not self.systems.smooths and self.filtered.is_crowded():
                root = self.forget(root)
            memo = self.step(frame, root)
            total += self.systems.update(&memo.step, self.chosen[frame], self.mean, frame, self.rows, NULL)
            if not total > -INFINITY:
                score[0], impossible[0] = -INFINITY, frame - first
                return 0
            copy(self.mean, self.rows + self.systems.at_state, padded(self.systems.states))
            if self.systems.smooths:
                self.trail_roots[frame - first] = root
                copy(column(self.trail, frame - first), self.rows + self.systems.at_before, self.systems.carried())
            elif results is not None:
                results.write(frame, self.rows + self.systems.at_readout, self.covariance(self.spread(memo, 0)))
            if memo.result < 0:
                memo.result = self.filtered.number_of(self.systems.next_root(&memo.step), root)
            root = memo.result
            spend(&self.spent, self.systems.height)
        score[0] = total
        return 0

    cdef int backward(self, Py_ssize_t sequence, Results results, const double* draws) except -1 nogil:
        cdef Py_ssize_t first = self.systems.bounds[sequence], last = self.systems.bounds[sequence + 1] - 1
        cdef Py_ssize_t frame, drawn, later = 0, readout = self.systems.at_readout - self.systems.at_before
        cdef const double* later_mean = self.mean
        cdef double* means
        cdef Memo* memo
        cdef Memo* spread
        clear(self.mean, padded(self.systems.states))
        for frame in range(last, first - 1, -1):
            memo, means = self.step(frame, self.trail_roots[frame - first]), column(self.trail, frame - first)
            self.systems.shift(&memo.step, later_mean, means)
            if draws:
                drawn = memo.step.seen + (self.systems.states if frame < last else 0)
                multiply(means, corner(memo.step.matrix, self.systems.at_before, drawn), draws + frame * self.systems.width,
                         self.systems.width - drawn, self.systems.carried(), True)
            spread = self.spread(memo, later)
            if results.summing:
                results.count(self.chosen[frame], results.weights[sequence], means + readout, self.covariance(spread))
            else:
                results.write(frame, means + readout, self.covariance(spread))
            later_mean, later = means, spread.result
            spend(&self.spent, self.systems.height)
        return 0

    cdef inline Memo* step(self, Py_ssize_t frame, Py_ssize_t root) except NULL nogil:
        """The frame's rotated matrix."""
        cdef Memo* memo
        if not self.steps.find(&memo, self.kinds[frame], root, 0):
            memo.step = self.systems.step_in(memo.memory)
            self.systems.rotate(&memo.step, self.chosen[frame], self.filtered.root(root), frame)
            spend(&self.spent, self.systems.step_size() * self.systems.width // 8)
        return memo

    cdef inline Memo* spread(self, const Memo* step, Py_ssize_t later) except NULL nogil:
        """The readout's covariance, and the smoothed root of u, given that of the next u."""
        cdef Memo* memo
        if not self.spreads.find(&memo, step.kind, step.root, later):
            self.systems.spread(&step.step, self.smoothed.root(later), self.work, self.covariance(memo))
            if self.systems.smooths:
                memo.result = self.smoothed.number_of(self.work, later)
        return memo

    cdef inline Matrix covariance(self, const Memo* spread) noexcept nogil:
        return Matrix(spread.memory, padded(self.systems.outputs))

    cdef Py_ssize_t forget(self, Py_ssize_t root) noexcept nogil:
        """Empty the stores, but for one filtered root. Returns its new number."""
        self.steps.forget()
        self.spreads.forget()
        self.smoothed.keep_only(0)
        return self.filtered.keep_only(root)
