# A `vec` is LANES doubles on which + - * / act lane by lane. The C below only names that type, its `>`, its
# maximum and minimum, and a prefetch; a compiler without vector types gets one lane. Everything done with them is Cython.

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.string cimport memset

cdef extern from *:
    """
    #if defined(__GNUC__)
    typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
    typedef unsigned long long vec_bits __attribute__((vector_size(8 * LANES), aligned(8)));
    #define GREATER(a, b) ((vec_bits) ((a) > (b)))
    #define PREFETCH __builtin_prefetch
    #else
    #undef LANES
    #define LANES 1
    typedef double vec;
    typedef unsigned long long vec_bits;
    #define GREATER(a, b) (0ULL - ((a) > (b)))
    #define PREFETCH(address)
    #endif
    #if LANES > 1 && defined(__SSE2__)
    #include <immintrin.h>
    #endif
    #if LANES == 8
    #define LARGER _mm512_max_pd
    #define SMALLER _mm512_min_pd
    #elif LANES == 4
    #define LARGER _mm256_max_pd
    #define SMALLER _mm256_min_pd
    #elif LANES == 2 && defined(__SSE2__)
    #define LARGER _mm_max_pd
    #define SMALLER _mm_min_pd
    #else
    #define LARGER(a, b) if_greater(a, b, a, b)
    #define SMALLER(a, b) if_greater(b, a, a, b)
    #endif
    """
    ctypedef double vec
    ctypedef unsigned long long vec_bits
    enum: LANES
    vec_bits GREATER(vec a, vec b) noexcept nogil  # all ones in the lanes where a > b
    void PREFETCH(const double* address) noexcept nogil  # a hint, which may point anywhere
    vec larger "LARGER"(vec a, vec b) noexcept nogil  # the maximum; b where a is NaN
    vec smaller "SMALLER"(vec a, vec b) noexcept nogil

import numpy as np

from dbnav.support.parallel import stop_if_asked

lanes = LANES

cdef union Lanes:
    vec whole
    vec_bits bits
    double lane[LANES]


cdef union Masks:
    vec_bits whole
    unsigned long long lane[LANES]


# A number of unlimited range: mantissa * 2**exponent. Zero has the exponent -inf, whatever its mantissa.
cdef struct Wide:
    vec mantissa
    vec exponent


cdef inline vec splat(double value) noexcept nogil:
    cdef Lanes zeros
    memset(&zeros, 0, sizeof(Lanes))
    return value - zeros.whole


cdef inline double* lanes_of(const vec* vector) noexcept nogil:
    return <double*> vector


cdef inline vec if_greater "if_greater"(vec a, vec b, vec then, vec otherwise) noexcept nogil:
    """`then` where a > b, and `otherwise` in the other lanes, also where a or b is NaN."""
    cdef Lanes p, q
    cdef vec_bits mask = GREATER(a, b)
    p.whole, q.whole = then, otherwise
    p.bits = (p.bits & mask) | (q.bits & ~mask)
    return p.whole


cdef inline bint any_greater(vec a, vec b) noexcept nogil:
    cdef Masks mask
    cdef unsigned long long found = 0
    cdef int i
    mask.whole = GREATER(a, b)
    for i in range(LANES):
        found |= mask.lane[i]
    return found != 0


cdef inline double sum_of_lanes(vec vector) noexcept nogil:
    """Added in pairs, so that few additions wait for another."""
    cdef Lanes parts
    parts.whole = vector
    cdef const double* x = parts.lane
    if LANES == 8:
        return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
    if LANES == 4:
        return (x[0] + x[2]) + (x[1] + x[3])
    return x[0] + x[1] if LANES == 2 else x[0]


cdef inline double largest_of_lanes(vec vector) noexcept nogil:
    cdef Lanes parts
    parts.whole = vector
    cdef const double* x = parts.lane
    if LANES == 8:
        return max(max(max(x[0], x[4]), max(x[2], x[6])), max(max(x[1], x[5]), max(x[3], x[7])))
    if LANES == 4:
        return max(max(x[0], x[2]), max(x[1], x[3]))
    return max(x[0], x[1]) if LANES == 2 else x[0]


cdef inline vec power_of_two(vec exponent) noexcept nogil:
    """2**exponent for whole exponents up to 1023, written straight into a double's bits; 0 below -1022 and for NaN."""
    cdef Lanes result
    result.whole = larger(exponent, splat(-1023.0)) + 4503599627371519.0  # 2**52 + 1023 puts it in the low bits
    result.bits = result.bits << 52
    return result.whole


cdef inline Wide normalised(vec mantissa, vec exponent) noexcept nogil:
    """The same number with its mantissa in [1, 2)."""
    cdef Lanes given, digits, shift
    cdef Wide result
    given.whole = mantissa
    digits.bits = (given.bits & 0x000FFFFFFFFFFFFFULL) | 0x3FF0000000000000ULL
    shift.bits = (given.bits >> 52) | 0x4330000000000000ULL
    result.mantissa = digits.whole
    result.exponent = exponent + (shift.whole - 4503599627371519.0)
    return result


cdef inline vec small_exp(vec r) noexcept nogil:
    """The Taylor series, which is exact to the last digit or two within ln 2 / 2 of zero."""
    cdef vec r2 = r * r
    cdef vec r4 = r2 * r2
    cdef vec low = r2 * (r * (1 / 6.0) + 0.5) + r
    cdef vec middle = r2 * (r * (1 / 5040.0) + 1 / 720.0) + (r * (1 / 120.0) + 1 / 24.0)
    cdef vec high = r2 * (r * (1 / 39916800.0) + 1 / 3628800.0) + (r * (1 / 362880.0) + 1 / 40320.0)
    return (low + r4 * (middle + r4 * (high + r4 * (1 / 479001600.0)))) + 1.0


cdef inline Wide wide_exp(vec x) noexcept nogil:
    """exp(x) = exp(r) * 2**n with n the whole number nearest x / ln 2."""
    cdef Wide result
    result.exponent = (x * 1.4426950408889634 + 6755399441055744.0) - 6755399441055744.0  # adding 1.5 * 2**52 rounds
    cdef vec r = (x - result.exponent * 0.6931471803691238) - result.exponent * 1.9082149292705877e-10
    result.mantissa = small_exp(if_greater(splat(1.0), r * r, r, splat(0.0)))  # r is lost if x is -inf, or huge
    return result


cdef inline vec fraction(vec x) noexcept nogil:
    """exp(x) for x of at most 0, as a share of something that is 1: NaN, and anything below -300, counts as -300."""
    cdef Lanes power
    x = larger(x, splat(-300.0))
    power.whole = x * 1.4426950408889634 + 4503599627371519.0
    x = x - (power.whole - 4503599627371519.0) * 0.6931471805599453
    power.bits = power.bits << 52
    return small_exp(x) * power.whole


cdef inline vec narrow(Wide number) noexcept nogil:
    return number.mantissa * power_of_two(number.exponent)


cdef inline vec wide_log(vec mantissa, vec exponent) noexcept nogil:
    """The natural logarithm, from log m = 2 atanh((m - 1) / (m + 1)) with m brought within a factor sqrt 2 of 1."""
    cdef Wide x = normalised(mantissa, exponent)
    cdef vec high = if_greater(x.mantissa, splat(1.4142135623730951), splat(1.0), splat(0.0))
    cdef vec m = x.mantissa - x.mantissa * high * 0.5
    cdef vec s = (m - 1.0) / (m + 1.0)
    cdef vec z = s * s
    cdef vec z2 = z * z
    cdef vec odd = (((z2 * (2 / 19.0) + 2 / 15.0) * z2 + 2 / 11.0) * z2 + 2 / 7.0) * z2 + 2 / 3.0
    cdef vec even = (((z2 * (2 / 17.0) + 2 / 13.0) * z2 + 2 / 9.0) * z2 + 2 / 5.0) * z2 + 2.0
    return s * (even + z * odd) + (x.exponent + high) * 0.6931471805599453


cdef inline int spend(Py_ssize_t* spent, Py_ssize_t work) except -1 nogil:
    """Count work, in arcs or the like. After some hundredths of a second's worth, see whether to stop."""
    spent[0] += work
    if spent[0] > 1 << 24:
        spent[0] = 0
        with gil:
            stop_if_asked()
    return 0


cdef class Vectors:
    """Zeroed scratch memory for `count` vectors, aligned to a cache line."""
    cdef object memory
    cdef vec* data

    def __cinit__(self, Py_ssize_t count):
        cdef Py_buffer view
        size = <object> count * sizeof(vec) + 64
        self.memory = bytearray(size) if size < 1 << 16 else np.zeros(size, np.uint8)  # NumPy asks for huge pages
        PyObject_GetBuffer(self.memory, &view, PyBUF_WRITABLE)
        self.data = <vec*> ((<size_t> view.buf + 63) & ~(<size_t> 63))
        PyBuffer_Release(&view)
