# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Simulated annealing of a drawing on a grid (Davidson and Harel, 1996). Lengths are in cells."""

import numpy as np

from libc.math cimport INFINITY, log, sqrt

# What each blemish costs, against 1 for a cell of an arrow's length.
cdef double CROSSING = 3.0
cdef double THROUGH_NODE = 7.5
cdef double NARROW_FORK = 2.0
cdef double UPSTREAM = 1.5
cdef double LEFTWARD = 0.3
cdef double SLANT = 0.3
cdef double SQUARED_LENGTH = 0.06

cdef double NODE_RADIUS = 0.42
cdef double NARROW_COSINE = 0.97


cdef struct Segment:
    double x, y, dx, dy, length, left, right, top, bottom


cdef class Grid:
    """The nodes' points and the arrows' segments for the present `cells`. See `anneal` for the arrays."""

    cdef int[:, ::1] cells
    cdef const int[::1] slots
    cdef const double[:, ::1] origins
    cdef const int[:, ::1] arrows
    cdef double[:, ::1] points
    cdef Segment[::1] segments
    cdef unsigned char[::1] moved

    def __init__(self, cells, slots, origins, arrows):
        self.cells, self.slots, self.origins, self.arrows = cells, slots, origins, arrows
        self.points = np.zeros((len(slots), 2))
        fields = "x y dx dy length left right top bottom".split()
        self.segments = np.zeros(len(arrows), [(field, float) for field in fields])
        self.moved = np.zeros(len(arrows), np.uint8)

    cdef void update(self, int first, int second) noexcept nogil:
        """Take up the cells of two slots, or of all if `first` is -1, and mark their arrows as moved."""
        cdef int node, arrow, slot, tail, head
        cdef Segment *s
        for node in range(self.slots.shape[0]):
            slot = self.slots[node]
            self.points[node, 0] = self.origins[node, 0] + self.cells[slot, 0]
            self.points[node, 1] = self.origins[node, 1] + self.origins[node, 2] * self.cells[slot, 1]
        for arrow in range(self.arrows.shape[0]):
            tail, head = self.arrows[arrow, 0], self.arrows[arrow, 1]
            self.moved[arrow] = among(self.slots[tail], first, second) or among(self.slots[head], first, second)
            if self.moved[arrow]:
                s = &self.segments[arrow]
                s.x, s.y = self.points[tail, 0], self.points[tail, 1]
                s.dx, s.dy = self.points[head, 0] - s.x, self.points[head, 1] - s.y
                s.length = sqrt(s.dx * s.dx + s.dy * s.dy)
                s.left, s.right = min(s.x, s.x + s.dx), max(s.x, s.x + s.dx)
                s.top, s.bottom = min(s.y, s.y + s.dy), max(s.y, s.y + s.dy)

    cdef double cost(self, int first, int second, double enough) noexcept nogil:
        """The part of the cost that depends on the slots just updated. Counting stops once it passes `enough`."""
        cdef int arrow, other, node
        cdef double total = 0
        cdef Segment *s
        for arrow in range(self.arrows.shape[0]):
            if self.moved[arrow]:
                s = &self.segments[arrow]
                total += s.length * (1 + SQUARED_LENGTH * s.length)
                total += misdirection(s, self.arrows[arrow, 2])
        for node in range(self.slots.shape[0]):
            if among(self.slots[node], first, second):
                for arrow in range(self.arrows.shape[0]):
                    if not self.moved[arrow]:
                        total += through(&self.segments[arrow], self.points[node, 0], self.points[node, 1])
        for arrow in range(self.arrows.shape[0]):
            if total > enough:
                break
            if self.moved[arrow]:
                s = &self.segments[arrow]
                for node in range(self.slots.shape[0]):
                    total += through(s, self.points[node, 0], self.points[node, 1])
                for other in range(self.arrows.shape[0]):
                    if other > arrow or not self.moved[other]:
                        total += meeting(s, &self.segments[other])
        return total


cdef inline bint among(int slot, int first, int second) noexcept nogil:
    return (first < 0) | (slot == first) | (slot == second)


cdef inline double misdirection(const Segment *s, int flow) noexcept nogil:
    """The cost of an arrow's direction. `flow` is the sign of y in which it should point, or 0."""
    cdef double total = 0
    if s.dx < 0:
        total += LEFTWARD
    if s.dx != 0 and s.dy != 0:
        total += SLANT
    if s.dy * flow < 0:
        total += UPSTREAM
    if s.dy == 0 and flow != 0:
        total += SLANT
    return total


cdef inline double through(const Segment *s, double x, double y) noexcept nogil:
    """The cost of an arrow that passes through the node at (x, y), or 0."""
    cdef double across = (x - s.x) * s.dy - (y - s.y) * s.dx, along = (x - s.x) * s.dx + (y - s.y) * s.dy
    cdef double reach = NODE_RADIUS * s.length
    if (across * across < reach * reach) & (along > reach) & (along < s.length * s.length - reach):
        return THROUGH_NODE
    return 0


cdef inline double meeting(const Segment *a, const Segment *b) noexcept nogil:
    """The cost of two arrows that cross, or that share an end and are hard to tell apart there."""
    if (a.left > b.right) | (b.left > a.right) | (a.top > b.bottom) | (b.top > a.bottom):
        return 0
    cdef double x = b.x - a.x, y = b.y - a.y, turn = a.dx * b.dy - a.dy * b.dx
    cdef double on_a = x * b.dy - y * b.dx, on_b = x * a.dy - y * a.dx
    cdef double cosine = a.dx * b.dx + a.dy * b.dy, narrow = NARROW_COSINE * a.length * b.length
    cdef bint cross = (on_a * (turn - on_a) > 0) & (on_b * (turn - on_b) > 0)
    cdef bint fork = ((x == 0) & (y == 0)) | ((x + b.dx == a.dx) & (y + b.dy == a.dy))
    cdef bint relay = ((x == a.dx) & (y == a.dy)) | ((x == -b.dx) & (y == -b.dy))
    cdef bint alike = (fork & (cosine > narrow)) | (relay & (cosine < -narrow))
    return (CROSSING if cross else 0) + (NARROW_FORK if alike else 0)


def anneal(
    int[:, ::1] cells,
    const int[:, ::1] limits,
    const int[::1] slots,
    const double[:, ::1] origins,
    const int[:, ::1] arrows,
    const double[:, ::1] draws,
    const double[::1] temperatures,
    int pinned,
):
    """Improve `cells` in place by moving and swapping slots.

    A slot is one position for all the copies of a node, in every frame and every stream.

    cells: (slots, 2), the column and row of each slot.
    limits: (slots, 4), the slot's area, the area's count of columns, its first row and its count of rows.
    slots: (nodes,), the slot of each drawn node.
    origins: (nodes, 3), the x and y of the node's cell (0, 0), and 1 if its rows run down or -1 if up.
    arrows: (arrows, 3), the tail, the head, and the sign of y in which the arrow should point, or 0.
    draws: (steps, 4), uniform in [0, 1).
    temperatures: (steps,).
    pinned: so many slots, the first ones, stay where they are.
    """
    cdef Grid grid = Grid(cells, slots, origins, arrows)
    cdef int count = cells.shape[0], step, slot, other, each, column, row, old_column, old_row
    cdef double allowed
    # Most steps are refused, so the cost before a move can often be reused.
    cdef double[:, ::1] before = np.zeros((count, count))
    cdef int[:, ::1] dated = np.zeros((count, count), np.intc)
    cdef int version = 1
    with nogil:
        grid.update(-1, -1)
        for step in range(draws.shape[0]):
            slot = other = pinned + <int>(draws[step, 0] * (count - pinned))
            old_column, old_row = cells[slot, 0], cells[slot, 1]
            column = <int>(draws[step, 1] * limits[slot, 1])
            row = limits[slot, 2] + <int>(draws[step, 2] * limits[slot, 3])
            for each in range(count):
                if limits[each, 0] == limits[slot, 0] and cells[each, 0] == column and cells[each, 1] == row:
                    other = each
            if other < pinned:
                continue
            if dated[slot, other] != version:
                grid.update(slot, other)
                before[slot, other], dated[slot, other] = grid.cost(slot, other, INFINITY), version
            allowed = before[slot, other] - temperatures[step] * log(1 - draws[step, 3])
            cells[other, 0], cells[other, 1] = old_column, old_row
            cells[slot, 0], cells[slot, 1] = column, row
            grid.update(slot, other)
            if grid.cost(slot, other, allowed) <= allowed:
                version += 1
            else:
                cells[other, 0], cells[other, 1] = column, row
                cells[slot, 0], cells[slot, 1] = old_column, old_row
                grid.update(slot, other)
