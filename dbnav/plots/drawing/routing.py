"""The lines of the arrows: straight where the way is free, else curved, else along the lanes between the nodes."""

import itertools

import numpy as np

CLEARANCE = 4.0
"""The least distance, in points, from a line to a node that is not one of its ends."""
COMFORT = 9.0
STEP = 3.0
"""The distance between the points of a line, roughly."""
INK_CELL = 4.0

_OFFSETS = (0.0, 0.3, -0.3, 0.6, -0.6, 0.9, -0.9, 1.3, -1.3, 1.9, -1.9)
# A bend is a cubic Bezier curve: how far along the arrow its control points lie, and how many rows to its side.
_BENDS = np.array([(along, *sides) for along in (0.3, 0.12) for sides in itertools.product(_OFFSETS, repeat=2)])


class Router:
    """Nodes lie on a grid of at least `pitch`, inside the rectangle from (0, 0) to `extent`."""

    def __init__(
        self, centres: np.ndarray, square: np.ndarray, radius: float, pitch: np.ndarray, extent: np.ndarray
    ) -> None:
        self.centres, self.square, self.radius, self.pitch, self.extent = centres, square, radius, pitch, extent
        self.columns, column_of = np.unique(centres[:, 0], return_inverse=True)
        self.rows, row_of = np.unique(centres[:, 1], return_inverse=True)
        self.occupant = np.full((len(self.columns), len(self.rows)), -1)
        self.occupant[column_of, row_of] = np.arange(len(centres))
        self.ink = np.zeros((extent // INK_CELL).astype(int) + 3)

    def route(self, families: list[np.ndarray]) -> list[list[np.ndarray]]:
        """The lines of each family of arrows: (arrows, 3) tails, heads, and -1 for those that bend in mirror image."""
        lines = {}
        for number, ends in enumerate(families):
            straight = self._curves(ends, _BENDS[:1])
            if self._room(straight, ends).min() >= CLEARANCE:
                lines[number] = self._commit(straight[0], ends)
        for number in sorted(set(range(len(families))) - set(lines), key=lambda each: self._span(families[each])):
            lines[number] = self._commit(self._detour(families[number]), families[number])
        return [lines[number] for number in range(len(families))]

    def _detour(self, ends: np.ndarray) -> np.ndarray:
        """The free line that is shortest, keeps furthest from nodes, and runs least over the lines drawn so far."""
        # A rough look at the first arrow rules out most bends, at a fraction of the cost.
        rough = self._curves(ends[:1], _BENDS, self.radius)
        bends = _BENDS[self._room(rough, ends[:1]).min(axis=(1, 2)) >= CLEARANCE]
        lines = self._curves(ends, bends)
        free = self._room(lines, ends).min(axis=(1, 2)) >= CLEARANCE
        lines, bends = lines[free], bends[free]
        along, first, second = bends.T
        awkward = (
            10 * np.abs(first - second) + 8 * (np.abs(first) + np.abs(second)) + np.where(along < _BENDS[0, 0], 8, 0)
        )
        if not len(lines):
            lines, awkward = self._lanes(ends), np.zeros(1)
        middles = lines[..., 1:, :]
        steps = np.linalg.norm(np.diff(lines, axis=-2), axis=-1)
        cramped = np.maximum(COMFORT - self._room(middles, ends), 0) / (COMFORT - CLEARANCE)
        price = steps * (1 + 2 * cramped + 1.5 * self.ink[self._ink_cells(middles)])
        return lines[np.argmin(price.sum(axis=-1).mean(axis=-1) + awkward)]

    def _span(self, ends: np.ndarray) -> float:
        return float(np.linalg.norm(self.centres[ends[0, 1]] - self.centres[ends[0, 0]]))

    def _curves(self, ends: np.ndarray, bends: np.ndarray, step: float = STEP) -> np.ndarray:
        """(bends, arrows, points, 2), from centre to centre."""
        tails, heads = self.centres[ends[:, 0]], self.centres[ends[:, 1]]
        span = self._span(ends)
        side = (heads - tails)[:, ::-1] * (1, -1) * ends[:, 2:] * self.pitch[1] / span
        t = np.linspace(0, 1, int((span + self.pitch[1]) / step))
        first, second = 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t)
        along = bends[:, :1] * first + (1 - bends[:, :1]) * second + t**3
        aside = bends[:, 1:2] * first + bends[:, 2:] * second
        return (
            tails[:, None]
            + along[:, None, :, None] * (heads - tails)[:, None]
            + (aside[:, None, :, None] * side[:, None])
        )

    def _lanes(self, ends: np.ndarray) -> np.ndarray:
        """(choices, arrows, points, 2): out to a corner of the tail's cell, then between the rows and the columns."""
        count = int((1.5 * self._span(ends) + 3 * self.pitch.sum()) / STEP)
        choices = []
        for up, shift, rows_first in itertools.product((1, -1), (0.0, 4.0, -4.0), (True, False)):
            lines = []
            for tail, head, flow in ends:
                start, stop = self.centres[tail], self.centres[head]
                toward = np.where(stop == start, (up, up * flow), np.sign(stop - start)) * (self.pitch / 2 + shift)
                leave, enter = start + toward, stop - np.where(stop == start, -toward, toward)
                corner = (enter[0], leave[1]) if rows_first else (leave[0], enter[1])
                lines.append(_resampled(np.array([start, leave, corner, enter, stop]), count))
            choices.append(lines)
        found = np.array(choices)
        return found[self._room(found, ends).min(axis=(1, 2)) >= CLEARANCE]

    def _room(self, lines: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For each point of (..., arrows, points, 2), how far it is from the nearest node that is not an end."""
        column = np.searchsorted((self.columns[1:] + self.columns[:-1]) / 2, lines[..., 0])
        row = np.searchsorted((self.rows[1:] + self.rows[:-1]) / 2, lines[..., 1])
        node = self.occupant[column, row]
        foreign = (node >= 0) & (node != ends[:, :1]) & (node != ends[:, 1:2])
        room = np.where(foreign, self._outside(lines, node), COMFORT)
        x, y = lines[..., 0], lines[..., 1]
        return np.where((x < 0) | (y < 0) | (x > self.extent[0]) | (y > self.extent[1]), 0, room)

    def _outside(self, points: np.ndarray, node: np.ndarray) -> np.ndarray:
        """How far points are outside a node's border."""
        x, y = np.abs(points[..., 0] - self.centres[node, 0]), np.abs(points[..., 1] - self.centres[node, 1])
        return np.where(self.square[node], np.maximum(x, y), np.sqrt(x * x + y * y)) - self.radius

    def _ink_cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = (points / INK_CELL).astype(int) + 1
        return cells[..., 0], cells[..., 1]

    def _commit(self, lines: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
        """Cut the lines at their ends' borders, and note where they run."""
        cut = []
        for line, (tail, head, _) in zip(lines, ends, strict=True):
            cut.append(self._from_border(self._from_border(line, tail)[::-1], head)[::-1])
            x, y = self._ink_cells(cut[-1])
            self.ink[x[:, None, None] + [[-1], [0], [1]], y[:, None, None] + [-1, 0, 1]] += 1
        return cut

    def _from_border(self, line: np.ndarray, node: np.ndarray) -> np.ndarray:
        outside = self._outside(line, node)
        last = np.flatnonzero(outside <= 0)[-1]
        share = outside[last] / (outside[last] - outside[last + 1])
        return np.vstack([line[last] + share * (line[last + 1] - line[last]), line[last + 1 :]])


def _resampled(corners: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced points along a line, with its corners rounded."""
    reached = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))])
    wanted = np.linspace(0, reached[-1], count)[:, None] + np.linspace(-12, 12, 7)
    return np.stack([np.interp(wanted, reached, values).mean(axis=1) for values in corners.T], axis=1)
