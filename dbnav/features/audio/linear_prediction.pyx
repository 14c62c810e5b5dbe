"""The poles of all-pole models, one model a frame."""

import numpy as np

from dbnav.support.parallel import stop_if_asked

from libc.math cimport M_PI, cos, sin

cdef enum:
    MAX_ORDER = 40
    MAX_SWEEPS = 60
    FRAMES_UNINTERRUPTED = 1024


def poles(const double[:, ::1] autocorrelations):
    """Autocorrelations at lags 0 to p, (frames, p + 1) -> the p complex poles of each frame's linear predictor."""
    cdef Py_ssize_t frames = autocorrelations.shape[0], t
    cdef int order = <int>autocorrelations.shape[1] - 1, i
    if not 1 <= order <= MAX_ORDER:
        raise ValueError(f"the order must be from 1 to {MAX_ORDER}")
    result = np.zeros((frames, order), complex)
    cdef double complex[:, ::1] found = result
    cdef double polynomial[MAX_ORDER + 1]
    cdef bint warm = False
    with nogil:
        for t in range(frames):
            if t % FRAMES_UNINTERRUPTED == FRAMES_UNINTERRUPTED - 1:
                with gil:
                    stop_if_asked()
            if not levinson(&autocorrelations[t, 0], order, polynomial):
                warm = False
                continue
            # The last frame's poles are a good start. Turning them a little lets real ones become complex.
            for i in range(order):
                if warm:
                    found[t, i] = found[t - 1, i] * (1 + 0.001j)
                else:
                    found[t, i] = 0.9 * (cos(2 * M_PI * (i + 0.3) / order) + 1j * sin(2 * M_PI * (i + 0.3) / order))
            warm = aberth(polynomial, order, &found[t, 0])
    return result


cdef bint levinson(const double* r, int order, double* a) noexcept nogil:
    """Levinson-Durbin: the prediction-error filter a[0..order]. False for a frame that has none, such as silence."""
    cdef double error = r[0], reflection
    cdef int m, i
    a[0] = 1
    for m in range(1, order + 1):
        if not error > 0:
            return False
        reflection = 0
        for i in range(m):
            reflection -= a[i] * r[m - i]
        reflection /= error
        a[m] = 0
        for i in range(m // 2 + 1):
            a[i], a[m - i] = a[i] + reflection * a[m - i], a[m - i] + reflection * a[i]
        error *= 1 - reflection * reflection
    return error > 0


cdef bint aberth(const double* a, int order, double complex* roots) noexcept nogil:
    """Aberth's method: Newton steps on all the roots together, each repelled by the others. True if it converged."""
    cdef double complex z, value, slope, repulsion, step
    cdef bint settled[MAX_ORDER]
    cdef int _, i, j, moving = order
    for i in range(order):
        settled[i] = False
    for _ in range(MAX_SWEEPS):
        for i in range(order):
            if settled[i]:
                continue
            z, value, slope, repulsion = roots[i], 1, 0, 0
            for j in range(order):
                slope = slope * z + value
                value = value * z + a[j + 1]
                if j != i:
                    repulsion = repulsion + inverse(z - roots[j])
            step = value * inverse(slope - value * repulsion)
            roots[i] = z - step
            # Convergence is at least quadratic, so the error left is far smaller than this last step.
            if step.real * step.real + step.imag * step.imag < 1e-9:
                settled[i] = True
                moving -= 1
        if moving == 0:
            return True
    return False


cdef inline double complex inverse(double complex z) noexcept nogil:
    """1 / z, without the library's slow care for overflow; 0 for 0."""
    cdef double scale = 1 / (z.real * z.real + z.imag * z.imag + 1e-300)
    z.real, z.imag = z.real * scale, -z.imag * scale
    return z
