# The Kalman filter and smoother in square-root form, for frames whose systems are known.
#
# Covariances do not depend on the values. So roots are numbered, and what a kind of frame makes of a root is
# remembered. Sequences with the same gaps share that work, and it ends when a root no longer changes.

cdef double SETTLED = 2e-14  # a root that changes by less than this share has reached its steady state
cdef Py_ssize_t REMEMBERED = 1 << 21  # doubles, in each store
cdef Py_ssize_t TRAIL = 1 << 17  # doubles, that sequences which run together keep for the backward pass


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

    def __init__(self, Py_ssize_t size, Py_ssize_t frames, Py_ssize_t room):
        cdef Py_ssize_t i
        cdef double[::1] numbers
        self.count = 1
        while self.count < min(frames, 4096) and 2 * self.count * size <= room:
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
cdef class Kalman(Pass):
    """The pass in square-root form, which takes any model."""
    cdef Systems systems
    cdef const Py_ssize_t[::1] chosen
    cdef Roots filtered, smoothed
    cdef Memos steps, spreads
    cdef Matrix work, means, trail  # the trail has each frame's filtered means of the carried rows
    cdef Py_ssize_t[::1] trail_roots
    cdef double* rows

    def __init__(self, Systems systems, chosen, kinds):
        """`chosen` is each frame's system."""
        cdef Py_ssize_t sequences = systems.bounds.shape[0] - 1, longest = np.diff(systems.bounds).max()
        Pass.__init__(self, systems.bounds, kinds)
        if not len(chosen) == len(kinds) == systems.values.shape[0]:
            raise ValueError("every frame needs a system and a kind")
        self.systems, self.chosen = systems, chosen
        self.filtered, self.smoothed = Roots(systems.states), Roots(systems.states)
        # Where kinds keep changing, few questions come again, and a small cache stays in the processor's own.
        room = REMEMBERED if 8 * np.count_nonzero(np.diff(kinds)) < len(kinds) + 32 * sequences else REMEMBERED // 64
        self.steps = Memos(systems.step_size(), len(kinds), room)
        self.spreads = Memos(systems.outputs * padded(systems.outputs), len(kinds), room)
        self.most_twins = min(sequences, max(1, TRAIL // (longest * (1 + systems.carried()))))
        self.work = new_matrix(self.memory, systems.carried(), systems.width)
        self.trail = new_matrix(self.memory, systems.carried(), longest * self.most_twins if systems.smooths else 0)
        self.trail_roots = np.empty(longest, np.intp)
        self.rows = new_matrix(self.memory, systems.height, 1).data
        self.means = new_matrix(self.memory, systems.states, self.most_twins)

    def run(self, Results results=None, const double[:, ::1] draws=None):
        """Score, and filter or smooth into `results`. With (frames, width) standard normal `draws`, the smoothed means
        are a sample from the posterior instead."""
        cdef const double* noise = NULL
        cdef Twins twins = Twins(0, 0, 0, 0, False)
        if draws is not None:
            if draws.shape[0] != self.kinds.shape[0] or draws.shape[1] != self.systems.width:
                raise ValueError("the draws do not fit the frames")
            noise = &draws[0, 0]
        with nogil:
            while self.next_twins(&twins):
                if self.filtered.is_crowded() or self.smoothed.is_crowded():
                    self.forget(0)
                self.forward(twins, results)
                if self.systems.smooths:
                    self.backward(twins, results, noise)

    cdef int forward(self, Twins twins, Results results) except -1 nogil:
        cdef Py_ssize_t t, twin, frame, sequence, root = 0, stride = self.means.stride
        cdef bint filters = results is not None and not self.systems.smooths
        cdef Memo* memo
        clear(self.means.data, twins.count * stride)
        for t in range(twins.length):
            if not self.systems.smooths and self.filtered.is_crowded():
                root = self.forget(root)
            memo, self.trail_roots[t] = self.step(twins.first + t, root), root
            for twin in range(twins.count):
                frame, sequence = twins.first + twin * twins.length + t, twins.sequence + twin
                self.scores[sequence] += self.systems.update(
                    &memo.step, self.chosen[frame], column(self.means, twin), frame, self.rows, NULL)
                if not self.scores[sequence] > -INFINITY:
                    self.scores[sequence] = -INFINITY
                    if self.impossible[sequence] < 0:
                        self.impossible[sequence] = t
                copy(column(self.means, twin), self.rows + self.systems.at_state, stride)
                if self.systems.smooths:
                    copy(column(self.trail, t * twins.count + twin), self.rows + self.systems.at_before, self.trail.stride)
                elif filters:
                    results.write_mean(frame, self.rows + self.systems.at_readout)
            if filters and twins.writes:
                results.write_covariance(twins.first + t, self.covariance(self.spread(memo, 0)))
            if memo.result < 0:
                memo.result = self.filtered.number_of(self.systems.next_root(&memo.step), root)
            root = memo.result
            spend(&self.spent, twins.count * self.systems.height)
        return 0

    cdef int backward(self, Twins twins, Results results, const double* draws) except -1 nogil:
        cdef Py_ssize_t t, twin, frame, drawn, later = 0, readout = self.systems.at_readout - self.systems.at_before
        cdef double weight = 0
        cdef double* means
        cdef Memo* memo
        cdef Memo* spread
        if results.summing:
            for twin in range(twins.count):
                weight += results.weights[twins.sequence + twin]
        for t in reversed(range(twins.length)):
            memo = self.step(twins.first + t, self.trail_roots[t])
            for twin in range(twins.count):
                frame, means = twins.first + twin * twins.length + t, column(self.trail, t * twins.count + twin)
                drawn = memo.step.seen
                if t < twins.length - 1:
                    self.systems.shift(&memo.step, means + twins.count * self.trail.stride, means)
                    drawn += self.systems.states
                if draws:
                    multiply(means, corner(memo.step.matrix, self.systems.at_before, drawn), draws + frame * self.systems.width,
                             self.systems.width - drawn, self.trail.stride, True)
                if results.summing:
                    results.count_mean(self.chosen[frame], results.weights[twins.sequence + twin], means + readout)
                else:
                    results.write_mean(frame, means + readout)
            spread = self.spread(memo, later)
            if results.summing:
                results.count_covariance(self.chosen[twins.first + t], weight, self.covariance(spread))
            elif twins.writes:
                results.write_covariance(twins.first + t, self.covariance(spread))
            later = spread.result
            spend(&self.spent, twins.count * self.systems.height)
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
