# The sum of value * weight over one state's arcs.
#
# In general the terms are brought to the exponent of the largest. But often a whole layer lies within the range of a
# double, and then one multiply-add an arc will do. That is tried first: values and weights under 2**-500 of the largest
# are left out, which provably changes no digit of a sum above 2**-400. Any smaller sum is done again the general way.

cdef struct Summing:  # one stage's sums, in one direction
    const Arcs* arcs
    const Wide* values
    const Wide* weights
    const vec* plain  # the values in units of 2**top, or NULL
    const vec* plain_weights
    const vec* products  # for a full matrix, every state's plain sum; else NULL
    vec top
    vec enough  # a plain sum of at least this much is right
    int redone  # how many plain sums were too small


cdef inline vec as_plain(Wide number, vec top) noexcept nogil:
    """The number as a double in units of 2**top, or 0 if it is too small to matter."""
    return number.mantissa * power_of_two(if_greater(number.exponent - top, splat(-500.0), number.exponent - top, splat(-INFINITY)))


cdef inline void use_plain(Summing* summing, int count, vec* plain) noexcept nogil:
    """Convert the layer to plain doubles, in units of its largest value."""
    cdef const Wide* values = summing.values
    cdef vec top = splat(-INFINITY), other = top
    cdef Py_ssize_t s
    for s in range((count + 1) // 2):  # from both ends, so that each maximum need not wait for the last
        top, other = larger(values[s].exponent, top), larger(values[count - 1 - s].exponent, other)
    top = larger(top, other)
    for s in range(count):
        plain[s] = as_plain(values[s], top)
    summing.plain, summing.top = plain, top
    summing.enough = if_greater(top, splat(-INFINITY), splat(3.9e-121), splat(0.0))  # a lane of zeros needs no second look


cdef inline Wide sum_of_arcs(Summing* summing, int state, const Wide* alpha, vec* counts) noexcept nogil:
    """Unless `counts` is NULL, each arc's term times alpha[state], which is its posterior, is added to its weight's count."""
    cdef const Arc* first = summing.arcs.arcs + summing.arcs.starts[state]
    cdef const Arc* end = summing.arcs.arcs + summing.arcs.starts[state + 1]
    cdef const Arc* arc = first
    cdef const Wide* values = summing.values
    cdef const Wide* weights = summing.weights
    cdef const vec* plain = summing.plain
    cdef const vec* plain_weights = summing.plain_weights
    cdef vec top, total, part, scale
    if plain:
        total = summing.products[state] if summing.products else plain_sum(first, end, plain, plain_weights)
        if not any_greater(summing.enough, total):
            if counts:
                scale = narrow(wide(alpha[state].mantissa, alpha[state].exponent + summing.top))
                while arc < end:
                    counts[arc.weight] = counts[arc.weight] + plain[arc.state] * plain_weights[arc.weight] * scale
                    arc += 1
            return wide(total, summing.top)
        summing.redone += 1
    top, total = top_exponent(first, end, values, weights), splat(0.0)
    if counts:
        scale = narrow(wide(alpha[state].mantissa, alpha[state].exponent + top))
    while arc < end:
        part = term(arc, values, weights, top)
        total = total + part
        if counts:
            counts[arc.weight] = counts[arc.weight] + part * scale
        arc += 1
    return wide(total, top)


cdef inline vec plain_sum(const Arc* arc, const Arc* end, const vec* values, const vec* weights) noexcept nogil:
    cdef vec a = splat(0.0), b = a, c = a, d = a
    while arc + 3 < end:  # four sums, so that each addition need not wait for the last
        a = a + values[arc[0].state] * weights[arc[0].weight]
        b = b + values[arc[1].state] * weights[arc[1].weight]
        c = c + values[arc[2].state] * weights[arc[2].weight]
        d = d + values[arc[3].state] * weights[arc[3].weight]
        arc += 4
    while arc < end:
        a = a + values[arc.state] * weights[arc.weight]
        arc += 1
    return (a + b) + (c + d)


cdef void multiply(const Arcs* arcs, int states, const vec* values, int count, const vec* weights, vec* out) noexcept nogil:
    """The plain sums of a full matrix, which need no lists of arcs. The last rows may be done twice."""
    cdef Py_ssize_t first = 0, other, row, down = arcs.down, across = arcs.across
    cdef const vec* weight
    cdef vec sums[ROWS]
    while first < states:
        first = min(first, states - ROWS)
        weight = weights + arcs.corner + first * down
        for row in range(ROWS):
            sums[row] = splat(0.0)
        for other in range(count):
            for row in range(ROWS):
                sums[row] = sums[row] + values[other] * weight[row * down]
            weight += across
        for row in range(ROWS):
            out[first + row] = sums[row]
        first += ROWS


cdef inline vec top_exponent(const Arc* arc, const Arc* end, const Wide* states, const Wide* weights) noexcept nogil:
    """The largest exponent of state * weight over some arcs."""
    cdef vec top = splat(-INFINITY), other = top
    while arc + 1 < end:  # two at a time, so that each maximum need not wait for the last
        top = larger(states[arc.state].exponent + weights[arc.weight].exponent, top)
        other = larger(states[arc[1].state].exponent + weights[arc[1].weight].exponent, other)
        arc += 2
    if arc < end:
        top = larger(states[arc.state].exponent + weights[arc.weight].exponent, top)
    return larger(top, other)


cdef inline vec term(const Arc* arc, const Wide* states, const Wide* weights, vec top) noexcept nogil:
    """state * weight, in units of 2**top."""
    cdef const Wide* state = &states[arc.state]
    cdef const Wide* weight = &weights[arc.weight]
    return state.mantissa * weight.mantissa * power_of_two(state.exponent + weight.exponent - top)
