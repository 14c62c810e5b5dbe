# Arithmetic on Wide numbers. A probability keeps all its digits however small it gets, so nothing is ever rescaled,
# and a path that falls thousands of nats behind can still win in the end.

cdef inline Wide wide(vec mantissa, vec exponent) noexcept nogil:
    cdef Wide result
    result.mantissa, result.exponent = mantissa, exponent
    return result


cdef inline Wide zero() noexcept nogil:
    return wide(splat(1.0), splat(-INFINITY))


cdef inline Wide one() noexcept nogil:
    return wide(splat(1.0), splat(0.0))


cdef inline Wide times(Wide a, Wide b) noexcept nogil:
    return wide(a.mantissa * b.mantissa, a.exponent + b.exponent)


cdef inline Wide plus(Wide a, Wide b) noexcept nogil:
    cdef vec top = larger(a.exponent, b.exponent)
    return wide(a.mantissa * power_of_two(a.exponent - top) + b.mantissa * power_of_two(b.exponent - top), top)


cdef inline Wide inverse(Wide a) noexcept nogil:
    """1 / a, where 1 / 0 is 0: whatever is divided by an impossible thing is impossible itself."""
    return normalised(splat(1.0) / a.mantissa, if_greater(a.exponent, splat(-INFINITY), -a.exponent, a.exponent))


cdef inline Wide tidy(Wide a) noexcept nogil:
    return normalised(a.mantissa, a.exponent)


cdef inline Wide where(vec mask, Wide then, Wide otherwise) noexcept nogil:
    """`then` in the lanes where `mask` is 1."""
    return wide(
        if_greater(mask, splat(0.0), then.mantissa, otherwise.mantissa),
        if_greater(mask, splat(0.0), then.exponent, otherwise.exponent),
    )


cdef inline void fill(Wide* numbers, Py_ssize_t first, Py_ssize_t end, Wide value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, end):
        numbers[i] = value


cdef inline void copy(Wide* to, const Wide* numbers, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = numbers[i]


cdef inline Wide total(const Wide* numbers, Py_ssize_t count) noexcept nogil:
    cdef vec top = splat(-INFINITY), mantissa = splat(0.0)
    cdef Py_ssize_t i
    for i in range(count):
        top = larger(numbers[i].exponent, top)
    for i in range(count):
        mantissa = mantissa + numbers[i].mantissa * power_of_two(numbers[i].exponent - top)
    return normalised(mantissa, top)
