"""Bilinear interpolation of images. Pixel centres are at whole numbers, and the border repeats outwards."""

ctypedef fused pixel:
    unsigned char
    float


cdef inline double inside(double position, Py_ssize_t size) noexcept nogil:
    # Written so that NaN becomes 0: no coordinate can lead outside the image.
    if not position > 0:
        return 0
    return position if position < size - 1 else size - 1


cdef inline void add_pixel(
    const pixel* image, Py_ssize_t height, Py_ssize_t width, Py_ssize_t channels,
    double x, double y, float weight, float* out,
) noexcept nogil:
    x, y = inside(x, width), inside(y, height)
    cdef Py_ssize_t column = <Py_ssize_t>x, row = <Py_ssize_t>y, c
    cdef Py_ssize_t right = channels if column + 1 < width else 0
    cdef Py_ssize_t down = channels * width if row + 1 < height else 0
    cdef float u = <float>(x - column), v = <float>(y - row), top, bottom
    cdef const pixel* corner = image + (row * width + column) * channels
    for c in range(channels):
        top = corner[c] + u * (corner[c + right] - corner[c])
        bottom = corner[c + down] + u * (corner[c + down + right] - corner[c + down])
        out[c] += weight * (top + v * (bottom - top))


def add_points(const pixel[:, :, ::1] image, const double[:, ::1] points, float[:, ::1] out):
    """Add to `out` (n, channels) the values of `image` (height, width, channels) at `points` (n, 2), given as x, y."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], channels = image.shape[2], i
    if height * width * channels == 0 or points.shape[1] != 2 or out.shape[0] != points.shape[0] or out.shape[1] != channels:
        raise ValueError("the image is empty, or the shapes disagree")
    with nogil:
        for i in range(points.shape[0]):
            add_pixel(&image[0, 0, 0], height, width, channels, points[i, 0], points[i, 1], 1, &out[i, 0])


def add_grid(
    const pixel[:, :, ::1] image, double x, double y, double dx, double dy, float weight, float[:, :, ::1] out
):
    """Add `weight` times the image on a square grid that starts at (x, y) and whose rows advance by (dx, dy)."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], channels = image.shape[2], row, column
    if height * width * channels == 0 or out.shape[2] != channels:
        raise ValueError("the image is empty, or the shapes disagree")
    with nogil:
        for row in range(out.shape[0]):
            for column in range(out.shape[1]):
                add_pixel(
                    &image[0, 0, 0], height, width, channels,
                    x + column * dx - row * dy, y + column * dy + row * dx, weight, &out[row, column, 0],
                )
