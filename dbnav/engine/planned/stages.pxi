# The forward and backward recursions through the stages of one step.
#
#     alpha[target] = (sum over arcs into it of alpha[source] * weight) * its factors
#     beta[source]  = sum over arcs out of it of weight * the target's factors * beta[target]
#
# With beta started at 1 / p(data), alpha * beta is a state's posterior, and the same product across an arc is the arc's.

cdef struct Span:  # the states outside first:end are zero
    int first, end

cdef struct Numbers:  # all that the recursions read and write, beside the alphas
    Wide* weights
    Wide* factors  # by slot: this frame's likelihoods, evidence and messages
    Wide* posteriors  # by slot; unless `keep_range`, only the mantissas are used, as plain doubles
    vec* counts  # by weight, or NULL
    Wide* beta  # two layers, used in turn
    Wide* spare
    Span* spans  # of each layer of the step, during its backward pass
    bint keep_range  # whether posteriors become messages, which must not underflow
    vec* plain_weights  # for the sums in plain doubles that sums.pxi describes; for Viterbi, just the exponents
    vec* plain  # two layers
    int plain_pause  # stages to go before plain doubles are tried again
    bint pruning  # whether there is a beam
    char* alive  # while going forward with a beam: which states of the last layer survive in any lane; else NULL
    char* other_alive


cdef inline Summing start_sums(
    const Arcs* arcs, int states, const Wide* values, int count, Numbers* numbers
) noexcept nogil:
    """Plain doubles are tried where states have enough arcs to pay for converting them, unless they lately failed."""
    cdef Summing summing
    summing.arcs, summing.values, summing.weights = arcs, values, numbers.weights
    summing.plain, summing.plain_weights, summing.redone = NULL, numbers.plain_weights, 0
    summing.products = NULL
    summing.top = summing.enough = splat(0.0)
    if numbers.plain_pause:
        numbers.plain_pause -= 1
    elif arcs.starts[states] > states + count + count // 2 + 8 and not numbers.pruning:
        use_plain(&summing, count, numbers.plain)
        if arcs.down:
            multiply(arcs, states, numbers.plain, count, numbers.plain_weights, numbers.plain + count)
            summing.products = numbers.plain + count
    return summing


cdef inline void end_sums(const Summing* summing, int states, Numbers* numbers) noexcept nogil:
    """If plain doubles failed for many states, leave them alone for a while."""
    if 4 * summing.redone > states:
        numbers.plain_pause = 64


cdef inline Wide with_factors(Wide value, const Stage* stage, int target, const Wide* factors) noexcept nogil:
    """The value times each of a target's factors."""
    cdef const int* slots = stage.factor_slots + <Py_ssize_t> target * stage.factor_count
    cdef Py_ssize_t k, left = stage.factor_count
    while left > 32:  # before the mantissa could leave its range
        for k in range(left - 32, left):
            value = times(value, factors[slots[k]])
        value, left = tidy(value), left - 32
    for k in range(left):
        value = times(value, factors[slots[k]])
    return value


cdef inline Span reach(const Stage* stage, Span live) noexcept nogil:
    """The targets that the sources `live` can lead to."""
    cdef Span result
    result.first = stage.lowest[min(live.first, stage.sources)]
    result.end = max(result.first, stage.highest[min(live.end, stage.sources)])
    return result


cdef inline void zero_outside(Wide* states, int count, Span live) noexcept nogil:
    """The exponent alone makes a zero: whatever mantissa is there is finite."""
    cdef int s
    for s in range(live.first):
        states[s].exponent = splat(-INFINITY)
    for s in range(live.end, count):
        states[s].exponent = splat(-INFINITY)


cdef inline void follow_survivors(const Stage* stage, Span live, Numbers* numbers) noexcept nogil:
    """Make `numbers.alive` say which targets the surviving sources lead to."""
    cdef char* sources = numbers.alive
    cdef char* targets = numbers.other_alive
    cdef Arcs out_of = stage.out_of
    cdef int source, a
    memset(targets, 0, stage.targets)
    for source in range(live.first, live.end):
        if sources[source]:
            for a in range(out_of.starts[source], out_of.starts[source + 1]):
                targets[out_of.arcs[a].state] = True
    numbers.alive, numbers.other_alive = targets, sources


cdef Span forward(const Step* step, const Wide* before, Span live, Wide* row, Numbers* numbers) noexcept nogil:
    """Fill the step's row of alphas from the layer `before`; return the span of its last layer."""
    cdef const Wide* factors = numbers.factors
    cdef const char* alive = NULL
    cdef Summing summing
    cdef Stage stage
    cdef Wide* alpha
    cdef int k, target
    for k in range(step.stage_count):
        stage = step.stages[k]
        if numbers.alive:
            follow_survivors(&stage, live, numbers)
            alive = numbers.alive
        alpha, live = row + stage.layer, reach(&stage, live)
        zero_outside(alpha, stage.targets, live)
        summing = start_sums(&stage.into, stage.targets, before, stage.sources, numbers)
        for target in range(live.first, live.end):
            if alive and not alive[target]:
                alpha[target].exponent = splat(-INFINITY)
                continue
            alpha[target] = tidy(with_factors(sum_of_arcs(&summing, target, NULL, NULL), &stage, target, factors))
        end_sums(&summing, live.end - live.first, numbers)
        before = alpha
    return live


cdef void backward(
    const Step* step, const Wide* before, Span live, const Wide* row, Numbers* numbers, int down_to
) noexcept nogil:
    """Take `numbers.beta` from the step's last layer back to the layer `before`, adding up posteriors and counts.

    With `down_to` at 0 or more, stop at the targets of that stage.
    """
    cdef vec* counts = numbers.counts
    cdef bint pruning = numbers.pruning
    cdef const Wide* alpha
    cdef Summing summing
    cdef Stage stage
    cdef Wide* beta
    cdef Wide* earlier
    cdef int k, state
    numbers.spans[0] = live
    for k in range(step.stage_count):
        numbers.spans[k + 1] = reach(&step.stages[k], numbers.spans[k])
    for k in range(step.stage_count - 1, max(down_to, 0) - 1, -1):
        stage, beta, earlier, live = step.stages[k], numbers.beta, numbers.spare, numbers.spans[k + 1]
        if stage.posterior_count:
            add_posteriors(&stage, live, row + stage.layer, beta, numbers)
        if k == down_to:
            return
        if stage.factor_count:
            for state in range(live.first, live.end):
                beta[state] = with_factors(beta[state], &stage, state, numbers.factors)
        alpha, live = row + step.stages[k - 1].layer if k else before, numbers.spans[k]
        live.end = min(live.end, stage.sources)
        zero_outside(earlier, stage.sources, live)
        summing = start_sums(&stage.out_of, stage.sources, beta, stage.targets, numbers)
        for state in range(live.first, live.end):
            if pruning and not any_greater(alpha[state].exponent, splat(-INFINITY)):
                earlier[state].exponent = splat(-INFINITY)
            elif counts:
                earlier[state] = tidy(sum_of_arcs(&summing, state, alpha, counts))
            else:
                earlier[state] = tidy(sum_of_arcs(&summing, state, NULL, NULL))
        end_sums(&summing, live.end - live.first, numbers)
        numbers.beta, numbers.spare = earlier, beta


cdef inline void add_posteriors(
    const Stage* stage, Span live, const Wide* alpha, const Wide* beta, const Numbers* numbers
) noexcept nogil:
    """Add each target's posterior, alpha * beta, to its slots."""
    cdef Wide* posteriors = numbers.posteriors
    cdef const int* slots
    cdef Wide posterior
    cdef vec plain
    cdef int state, k
    for state in range(live.first, live.end):
        posterior, slots = times(alpha[state], beta[state]), stage.posterior_slots + <Py_ssize_t> state * stage.posterior_count
        if numbers.keep_range:
            for k in range(stage.posterior_count):
                posteriors[slots[k]] = plus(posteriors[slots[k]], posterior)
        else:
            plain = narrow(posterior)
            for k in range(stage.posterior_count):
                posteriors[slots[k]].mantissa = posteriors[slots[k]].mantissa + plain
