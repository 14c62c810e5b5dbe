"""The textbook's recursions for a hidden Markov model, in plain doubles. The lanes of a vector are states here.

    alpha[t] = (alpha[t - 1] @ table) * likelihoods[t]        beta[t - 1] = table @ (likelihoods[t] * beta[t])

They are exact if no entry of the table is under `LEAST_ENTRY`. Every state then gets at least that share of the best
state's probability at the next frame, so a state that has underflowed can never matter again.
"""

cimport cython
from libc.math cimport log

include "dbnav/simd/vectors.pxi"

LEAST_ENTRY = 1e-40
cdef double RESCALE_BELOW = 1e-20
cdef double NEGLIGIBLE = 1e-140  # Smaller factors are left out of products, where underflow would be slow.

cdef enum:
    PANEL = 4  # vectors of a product that are added up at once
    BLOCK = 16  # frames whose likelihoods are worked out at once
    COUNTED = 64  # frames whose transitions are counted at once


@cython.final
cdef class Chain:
    """One batch. Its arrays have a row for each frame, and the rows bounds[n]:bounds[n + 1] belong to sequence n.

    Each method fills in the `log_likelihoods`, and `first_impossible` for the sequences that have probability zero.
    Of those it gives nothing else.
    """
    cdef const double[::1] log_initial
    cdef double[:, ::1] scores  # the log-likelihood of each frame in each state, until its posterior replaces it
    cdef const double[::1] offsets  # each sequence's log-likelihood that is the same in all states, and not in the scores
    cdef const Py_ssize_t[::1] bounds
    cdef double[::1] log_likelihoods
    cdef Py_ssize_t[::1] first_impossible
    cdef Py_ssize_t size, vectors, longest, spent
    cdef list memory  # what the pointers point to
    # Rows of `vectors` each.
    cdef vec* table  # a row for each state
    cdef vec* transposed
    cdef vec* alphas  # a row for each frame of the present sequence, or only one
    cdef vec* likelihoods  # as many, or a BLOCK; each is divided by its largest
    cdef vec* padding  # 1 past the last state, and else 0
    cdef vec* factor
    cdef vec* product

    def __init__(self, log_initial, scores, offsets, bounds, log_likelihoods, first_impossible):
        cdef Py_ssize_t n, state
        self.log_initial, self.scores, self.offsets, self.bounds = log_initial, scores, offsets, bounds
        self.log_likelihoods, self.first_impossible = log_likelihoods, first_impossible
        self.size, self.memory = self.log_initial.shape[0], []
        self.vectors = (self.size + LANES - 1) // LANES
        if not self.fits():
            raise ValueError("the scores, the states and the sequences do not fit together")
        for n in range(self.bounds.shape[0] - 1):
            self.longest = max(self.longest, self.bounds[n + 1] - self.bounds[n])
        self.padding = self.allocate(3)
        self.factor, self.product = self.padding + self.vectors, self.padding + 2 * self.vectors
        for state in range(self.size, self.vectors * LANES):
            lanes_of(self.padding)[state] = 1

    cdef bint fits(self) noexcept:
        cdef Py_ssize_t n, count = self.log_likelihoods.shape[0]
        if self.offsets.shape[0] != count or self.first_impossible.shape[0] != count:
            return False
        if self.bounds.shape[0] != count + 1 or self.bounds[0] != 0:
            return False
        for n in range(count):
            if self.bounds[n] >= self.bounds[n + 1]:
                return False
        return self.size > 0 and self.scores.shape[0] == self.bounds[count] and self.scores.shape[1] == self.size

    cdef vec* allocate(self, Py_ssize_t rows) except NULL:
        cdef Vectors memory = Vectors(rows * self.vectors)
        self.memory.append(memory)
        return memory.data

    cdef vec* in_vectors(self, const double[:, :] matrix) except NULL:
        """A square matrix, with zeros up to a whole number of vectors in each row."""
        cdef vec* rows = self.allocate(self.size)
        cdef Py_ssize_t i, j
        if matrix.shape[0] != self.size or matrix.shape[1] != self.size:
            raise ValueError("the table does not fit the states")
        for i in range(self.size):
            for j in range(self.size):
                lanes_of(rows + i * self.vectors)[j] = matrix[i, j]
        return rows

    cdef check(self, array, shape):
        if array.shape != shape:
            raise ValueError("an array does not fit the frames")

    def filter(self, table, bint gives_posteriors):
        """The forward pass, which can replace the scores by the filtered posteriors."""
        cdef Py_ssize_t n
        self.table, self.alphas, self.likelihoods = self.in_vectors(table), self.allocate(1), self.allocate(BLOCK)
        with nogil:
            for n in range(self.log_likelihoods.shape[0]):
                self.forward(n, 0, &self.scores[self.bounds[n], 0] if gives_posteriors else NULL)

    def smooth(self, table, const double[::1] weights=None):
        """Replace the scores by the smoothed posteriors. Given the sequences' weights, return the transitions' counts."""
        cdef vec* sums = NULL
        cdef Py_ssize_t n
        self.prepare_to_go_back(table)
        if weights is not None:
            self.check(np.asarray(weights), (self.log_likelihoods.shape[0],))
            sums = self.allocate(self.size)
        with nogil:
            for n in range(self.log_likelihoods.shape[0]):
                if self.forward(n, self.vectors, NULL):
                    self.backward(self.bounds[n + 1] - self.bounds[n], &self.scores[self.bounds[n], 0], sums, weights[n] if sums else 0)
        if sums:
            return np.asarray(<double[:self.size, :self.vectors * LANES]> lanes_of(sums))[:, :self.size] * table

    def sample(self, table, path, const double[::1] draws):
        """Fill in each frame's state from the posterior. Each of the uniform `draws` picks the state of one frame."""
        cdef Py_ssize_t[::1] states = path
        cdef Py_ssize_t n, row, v
        cdef const vec* alpha
        self.check(path, (self.scores.shape[0],))
        self.check(np.asarray(draws), path.shape)
        self.prepare_to_go_back(table)
        with nogil:
            for n in range(self.log_likelihoods.shape[0]):
                if not self.forward(n, self.vectors, NULL):
                    continue
                for row in range(self.bounds[n + 1] - 1, self.bounds[n] - 1, -1):
                    alpha = self.alphas + (row - self.bounds[n]) * self.vectors
                    for v in range(self.vectors):
                        self.product[v] = alpha[v]
                        if row + 1 < self.bounds[n + 1]:
                            self.product[v] = alpha[v] * self.transposed[states[row + 1] * self.vectors + v]
                    states[row] = drawn(lanes_of(self.product), self.size, draws[row] * total(self.product, self.vectors))

    def viterbi(self, log_table, path):
        """Fill in each frame's state on the best path. The `log_likelihoods` are those of the paths."""
        cdef Py_ssize_t[::1] states = path
        cdef Py_ssize_t n
        self.check(path, (self.scores.shape[0],))
        self.table, self.transposed = self.in_vectors(log_table), self.in_vectors(log_table.T)
        self.alphas = self.allocate(self.longest)
        with nogil:
            for n in range(self.log_likelihoods.shape[0]):
                self.best_path(n, &states[self.bounds[n]])

    cdef prepare_to_go_back(self, table):
        self.table, self.transposed = self.in_vectors(table), self.in_vectors(table.T)
        self.alphas = self.allocate(2 * self.longest)
        self.likelihoods = self.alphas + self.longest * self.vectors

    cdef inline void load_scores(self, Py_ssize_t row, bint is_first, vec* logs) noexcept nogil:
        """A frame's scores, with -inf past the last state. A sequence's first frame also gets the initial table."""
        cdef const double* scores = &self.scores[row, 0]
        cdef Py_ssize_t v
        if is_first or (self.scores.shape[0] - row) * self.size < self.vectors * LANES:  # Whole vectors would overrun.
            for v in range(self.size):
                lanes_of(logs)[v] = scores[v] + self.log_initial[v] if is_first else scores[v]
            scores = lanes_of(logs)
        for v in range(self.vectors):
            logs[v] = if_greater(self.padding[v], splat(0.0), splat(-INFINITY), (<const vec*> scores)[v])

    cdef void load_likelihoods(self, Py_ssize_t row, Py_ssize_t count, bint is_first, vec* likelihoods, double* tops) noexcept nogil:
        """The likelihoods of some frames, each divided by its largest, and the logarithms of those."""
        cdef Py_ssize_t t, v, vectors = self.vectors
        for t in range(count):
            self.load_scores(row + t, is_first and t == 0, likelihoods + t * vectors)
            tops[t] = largest(likelihoods + t * vectors, vectors)
            for v in range(t * vectors, (t + 1) * vectors):
                likelihoods[v] = likelihoods[v] - tops[t]
        for v in range(count * vectors):  # in a loop of their own, where none waits for another
            likelihoods[v] = narrow(wide_exp(likelihoods[v]))

    cdef int forward(self, Py_ssize_t n, Py_ssize_t stride, double* filtered) except -1 nogil:
        """One sequence's alphas and likelihoods, in rows that lie `stride` apart. Returns whether it is possible."""
        cdef Py_ssize_t t, v, size = self.size, vectors = self.vectors, length = self.bounds[n + 1] - self.bounds[n]
        cdef vec* alpha = self.alphas
        cdef vec* likelihoods = self.likelihoods
        cdef vec* factor = self.factor
        cdef vec* product = self.product
        cdef double tops[BLOCK]
        cdef double log_scale = 0
        for v in range(vectors):
            product[v] = splat(1.0)
        for t in range(length):
            if t % BLOCK == 0:
                likelihoods = self.likelihoods + t * stride
                self.load_likelihoods(self.bounds[n] + t, min(<Py_ssize_t> BLOCK, length - t), t == 0, likelihoods, tops)
                spend(&self.spent, BLOCK * (size * vectors + 16))
            if not -INFINITY < tops[t % BLOCK] < INFINITY:
                self.log_likelihoods[n], self.first_impossible[n] = tops[t % BLOCK], t
                return False
            if t:
                multiply(lanes_of(factor), 1, self.table, size, vectors, product, False)
                alpha += stride
            for v in range(vectors):
                alpha[v] = product[v] * likelihoods[v]
            likelihoods += vectors
            log_scale += tops[t % BLOCK] + rescale(alpha, vectors)
            for v in range(vectors):
                factor[v] = unless_negligible(alpha[v])
            if filtered:
                store(alpha, 1 / total(alpha, vectors), filtered + t * size, size)
        self.log_likelihoods[n] = log_scale + log(total(alpha, vectors)) + self.offsets[n]
        return True

    cdef int backward(self, Py_ssize_t length, double* smoothed, vec* sums, double weight) except -1 nogil:
        """One sequence's posteriors. Unless `sums` is NULL, its transitions' counts, over the table, are added there.

        For that, each row of likelihoods becomes likelihoods * beta * weight / p(data), in the scale of the alphas before.
        """
        cdef Py_ssize_t t, v, counted = length, vectors = self.vectors
        cdef vec* beta = self.product
        cdef vec* alpha
        cdef vec* onward
        cdef double inverse
        for v in range(vectors):
            beta[v] = splat(1.0)
        for t in range(length - 1, -1, -1):
            alpha, onward = self.alphas + t * vectors, self.likelihoods + t * vectors
            for v in range(vectors):
                self.factor[v] = alpha[v] * beta[v]
            inverse = 1 / total(self.factor, vectors)
            store(self.factor, inverse, smoothed + t * self.size, self.size)
            if sums and t + 1 < length:
                for v in range(vectors):
                    alpha[v], onward[vectors + v] = unless_negligible(alpha[v]), onward[vectors + v] * (inverse * weight)
                if t == 0 or counted - t > COUNTED:
                    self.count(t, counted, sums)
                    counted = t + 1
            if t:
                for v in range(vectors):
                    onward[v] = onward[v] * beta[v]
                rescale(onward, vectors)
                for v in range(vectors):
                    onward[v] = unless_negligible(onward[v])
                multiply(lanes_of(onward), 1, self.transposed, self.size, vectors, beta, False)
            spend(&self.spent, self.size * vectors + 16)
        return 0

    cdef void count(self, Py_ssize_t first, Py_ssize_t end, vec* sums) noexcept nogil:
        """Add the transitions within the frames first:end."""
        cdef Py_ssize_t state, v, vectors = self.vectors
        cdef const double* alphas = lanes_of(self.alphas + first * vectors)
        for state in range(self.size):
            multiply(alphas + state, vectors * LANES, self.likelihoods + (first + 1) * vectors, end - first - 1, vectors, self.factor, False)
            for v in range(vectors):
                sums[state * vectors + v] = sums[state * vectors + v] + self.factor[v]

    cdef int best_path(self, Py_ssize_t n, Py_ssize_t* states) except -1 nogil:
        """Viterbi, in logarithms. On the way back, each choice is worked out again."""
        cdef Py_ssize_t t, v, vectors = self.vectors, length = self.bounds[n + 1] - self.bounds[n]
        cdef vec* delta = self.alphas
        self.load_scores(self.bounds[n], True, delta)
        for t in range(1, length):
            multiply(lanes_of(delta), 1, self.table, self.size, vectors, self.product, True)
            delta += vectors
            self.load_scores(self.bounds[n] + t, False, self.factor)
            for v in range(vectors):
                delta[v] = larger(self.factor[v] + self.product[v], splat(-INFINITY))  # which turns NaN into -inf
            spend(&self.spent, self.size * vectors + 16)
        self.log_likelihoods[n] = largest(delta, vectors) + self.offsets[n]
        if not self.log_likelihoods[n] > -INFINITY:
            return 0
        states[length - 1] = first_best(delta, vectors)
        for t in range(length - 1, 0, -1):
            delta -= vectors
            for v in range(vectors):
                self.product[v] = delta[v] + self.transposed[states[t] * vectors + v]
            states[t - 1] = first_best(self.product, vectors)
        return 0


cdef inline void multiply(
    const double* values, Py_ssize_t step, const vec* rows, Py_ssize_t count, Py_ssize_t vectors, vec* out, bint maximise
) noexcept nogil:
    """out = the sum over k of values[k * step] * rows[k]; or with `maximise`, the largest of value + row."""
    cdef Py_ssize_t v = 0
    while v + PANEL <= vectors:
        multiply_panel(values, step, rows + v, count, vectors, out + v, maximise, PANEL)
        v += PANEL
    if v + 2 <= vectors:
        multiply_panel(values, step, rows + v, count, vectors, out + v, maximise, 2)
        v += 2
    if v < vectors:
        multiply_panel(values, step, rows + v, count, vectors, out + v, maximise, 1)


cdef inline void multiply_panel(
    const double* values, Py_ssize_t step, const vec* rows, Py_ssize_t count, Py_ssize_t vectors, vec* out, bint maximise,
    int width,
) noexcept nogil:
    """The first `width` vectors of that. Even and odd rows go apart, so that each addition need not wait for the last."""
    cdef vec even[PANEL]
    cdef vec odd[PANEL]
    cdef Py_ssize_t v, k = count % 2
    for v in range(width):
        even[v] = odd[v] = splat(-INFINITY if maximise else 0.0)
        if k:
            odd[v] = with_term(odd[v], rows[v], values[0], maximise)
    while k < count:
        for v in range(width):
            even[v] = with_term(even[v], rows[k * vectors + v], values[k * step], maximise)
            odd[v] = with_term(odd[v], rows[(k + 1) * vectors + v], values[(k + 1) * step], maximise)
        k += 2
    for v in range(width):
        out[v] = larger(even[v], odd[v]) if maximise else even[v] + odd[v]


cdef inline vec with_term(vec so_far, vec weight, double value, bint maximise) noexcept nogil:
    return larger(weight + value, so_far) if maximise else so_far + weight * value


cdef inline vec unless_negligible(vec numbers) noexcept nogil:
    return if_greater(numbers, splat(NEGLIGIBLE), numbers, splat(0.0))


cdef inline double rescale(vec* row, Py_ssize_t vectors) noexcept nogil:
    """If all of a row has become small, make its largest number 1. Returns the logarithm of what it was divided by."""
    cdef double top = largest(row, vectors)
    cdef Py_ssize_t v
    if top > RESCALE_BELOW:
        return 0
    for v in range(vectors):
        row[v] = row[v] * (1 / top)
    return log(top)


cdef inline double largest(const vec* row, Py_ssize_t vectors) noexcept nogil:
    cdef vec tops = splat(-INFINITY)
    cdef Py_ssize_t v
    for v in range(vectors):
        tops = larger(row[v], tops)
    return largest_of_lanes(tops)


cdef inline double total(const vec* row, Py_ssize_t vectors) noexcept nogil:
    cdef vec sums = row[0]
    cdef Py_ssize_t v
    for v in range(1, vectors):
        sums = sums + row[v]
    return sum_of_lanes(sums)


cdef inline void store(const vec* row, double scale, double* out, Py_ssize_t size) noexcept nogil:
    """out = the first `size` numbers of the row, times the scale. The last vector may overlap the one before."""
    cdef Py_ssize_t v
    if size < LANES:
        for v in range(size):
            out[v] = lanes_of(row)[v] * scale
        return
    for v in range(size // LANES):
        (<vec*> out)[v] = row[v] * scale
    if size % LANES:
        (<vec*> (out + size - LANES))[0] = (<const vec*> (lanes_of(row) + size - LANES))[0] * scale


cdef inline Py_ssize_t first_best(const vec* row, Py_ssize_t vectors) noexcept nogil:
    """The first place at which the row is largest."""
    cdef vec top = splat(largest(row, vectors)), found = splat(-INFINITY)
    cdef Lanes places  # negative, so that the first is the largest
    cdef Py_ssize_t v
    for v in range(LANES):
        places.lane[v] = -v
    for v in range(vectors):
        found = larger(if_greater(top, row[v], splat(-INFINITY), places.whole - <double> (v * LANES)), found)
    return <Py_ssize_t> -largest_of_lanes(found)


cdef inline Py_ssize_t drawn(const double* shares, Py_ssize_t size, double remaining) noexcept nogil:
    """The place at which the running sum of the shares passes a number. Rounding leaves it to the last that has one."""
    cdef Py_ssize_t k, found = 0
    for k in range(size):
        if shares[k] > 0:
            found, remaining = k, remaining - shares[k]
            if remaining < 0:
                break
    return found
