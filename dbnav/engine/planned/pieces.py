"""One long sequence, cut into pieces that run side by side in the lanes and on the cores.

A piece needs the alphas at its start and the betas at its end. Most models forget, so a short run over the frames
around each cut gives both. They are then checked against what the neighbouring pieces really hand over, state by state
and to the last digits, and a piece whose guess was wrong runs again. The recursions never enlarge the ratio between two
states' errors, so the result is exact. A model that does not forget is run from end to end.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dbnav import simd
from dbnav.compiler.plan import Factor
from dbnav.engine.interface import add_statistics
from dbnav.engine.planned import batches
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.kernel_runs import ENDLESS, Column, ExactRun, Frames
from dbnav.engine.planned.layout import Purpose
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.paths import paths_along
from dbnav.engine.planned.runs import Jobs
from dbnav.engine.planned.scores import Window
from dbnav.support.parallel import side_by_side

LEAST_MARGIN, MOST_MARGIN = 48, 8192
"""The numbers of frames that are tried for forgetting."""
SHARE_NUMBERS = 1 << 20
"""The scores and alphas of one share of the work: enough to hide Python's overhead, few enough for the cache."""
EVEN_SHARES = 4
"""The shares come in multiples of this, so that two or four cores finish together."""
MOST_ROUNDS = 6
SUM_TOLERANCE, BEST_TOLERANCE = 1e-12, 1e-9
"""How far two logarithms may differ by rounding. Viterbi's grow with the piece, and keep fewer digits."""


class Share(NamedTuple):
    """Some neighbouring pieces of one length, the first of which is piece number `first`, at the frame `start`."""

    first: int
    pieces: int
    start: int
    length: int


class Ends(NamedTuple):
    """What some pieces take from their neighbours or, after a pass, hand to them. Each array has a row for a piece."""

    alphas: np.ndarray
    """As a kernel's carries, (pieces, states, 2)."""
    behind: np.ndarray | None
    """What goes backwards: betas in the same form, or the state of the best path; None if nothing does."""

    def rows(self, numbers: np.ndarray) -> "Ends":
        """A copy with these rows."""
        return Ends(self.alphas[numbers], None if self.behind is None else self.behind[numbers])


class Pass(NamedTuple):
    """One kind of pass through the pieces."""

    purpose: Purpose
    work: Callable[[Any, Window, Frames, Ends], Any]
    """Runs a kernel on some pieces' frames and ends, and returns what must be kept if those prove right."""
    goes_back: bool = False
    maximise: bool = False


class PiecewiseRun(ExactRun):
    """For a batch of one job. If the pieces fail, as on impossible data, each method falls back on the plain one."""

    def score(self) -> None:
        def work(kernel: Any, window: Window, frames: Frames, ends: Ends) -> None:
            kernel.score(frames, _flat(ends.alphas))

        if self._in_pieces(Pass(Purpose(), work)) is None:
            super().score()

    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        def work(kernel: Any, window: Window, frames: Frames, ends: Ends) -> None:
            kernel.filter(frames._replace(posteriors=self.columns(posteriors, 0)), _flat(ends.alphas))

        posteriors = self.room_for(factors, self.batch.frames)
        if self._in_pieces(Pass(Purpose(tuple(factors), True, self.keeps_inner_layers()), work)) is None:
            return super().filter(factors)
        return posteriors

    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        def work(kernel: Any, window: Window, frames: Frames, ends: Ends) -> None:
            kernel.smooth(frames._replace(posteriors=self.columns(posteriors, 0)), *map(_flat, ends))

        posteriors = self.room_for(factors, self.batch.frames)
        if self._in_pieces(Pass(Purpose(tuple(factors), False, self.keeps_inner_layers()), work, True)) is None:
            return super().smooth(factors)
        return posteriors

    def count(self, tally: Tally) -> None:
        def work(kernel: Any, window: Window, frames: Frames, ends: Ends) -> tuple[np.ndarray, dict[str, Any]]:
            own, counts = Tally(self.batch, self.sets, tally.names, tally.weights), np.zeros_like(self.log_entries)
            posteriors = self.room_for(tally.factors, window.size)
            kernel.count_into(counts, tally.job_weights.repeat(len(ends.alphas)))
            kernel.smooth(frames._replace(posteriors=self.columns(posteriors, frames.start)), *map(_flat, ends))
            if _are_usable(ends.alphas):
                own.add_posteriors(window, posteriors)
            return counts, own.sums[0]

        found = self._in_pieces(Pass(Purpose(tuple(tally.factors), False, True), work, True))
        if found is None:
            super().count(tally)
            return
        tally.add_entries(np.sum([counts for counts, _ in found], axis=0))
        for _, sums in found:
            for name, statistics in sums.items():
                add_statistics(tally.sums[0], name, statistics)

    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        def work(kernel: Any, window: Window, frames: Frames, ends: Ends) -> None:
            kernel.trace(frames, _flat(ends.alphas), arcs, ends.behind)

        arcs = np.zeros((self.batch.frames + 1, self.plan.depth), dtype=np.intc)
        if draws is not None or self._in_pieces(Pass(Purpose(keeps_inner_layers=True), work, True, True)) is None:
            return super().trace(draws)
        return paths_along(self.batch, arcs)

    def _in_pieces(self, kind: Pass) -> list[Any] | None:
        """What the pass keeps of each share, with the log-likelihood reported; or None if the pieces fail."""
        self.least_lanes = simd.kernel("kernels").lanes
        try:
            margin = self._margin(kind)
            return self._with_margin(kind, margin) if margin else None
        finally:
            self.least_lanes = 1

    def _with_margin(self, kind: Pass, margin: int) -> list[Any] | None:
        """The same, for a model that forgets within so many frames."""
        shares = self._shares(margin)
        cuts = np.concatenate([each.start + each.length * np.arange(each.pieces) for each in shares[1:]])
        # Row k is for the cut before piece k. The first and the last are at the ends of the sequence, and never read.
        taken = self._guessed(kind, cuts, margin).rows(np.r_[0, : len(cuts), 0])
        handed = taken.rows(np.arange(len(cuts) + 2))
        kept, waiting = dict[Share, Any](), shares
        self._idle: list[Any] = []  # Kernels for full shares are used again, since new memory is slow.
        for _ in range(MOST_ROUNDS):
            with side_by_side(lambda s: self._run(kind, s, taken, handed), waiting, self.options.threads) as done:
                kept.update(zip(waiting, done, strict=True))
            alphas, levels = _levelled(handed.alphas)
            total = np.log(2) * levels[1:-1].sum() + self.log_likelihoods[0]
            if not abs(total) < self.most_resolved:
                break
            behind = _levelled(handed.behind)[0] if handed.behind is not None and not kind.maximise else handed.behind
            wrong = _corrected(taken, Ends(alphas, behind), BEST_TOLERANCE if kind.maximise else SUM_TOLERANCE)
            waiting = [each for each in shares if wrong[each.first : each.first + each.pieces].any()]
            if not waiting:
                self.log_likelihoods[0] = total
                return list(kept.values())
        self.log_likelihoods[:], self.first_impossible[:] = 0, -1
        return None

    def _run(self, kind: Pass, share: Share, taken: Ends, handed: Ends) -> Any:
        """Run a share from the ends `taken`. It fills in its part of those `handed` on."""
        starts, stops = (slice(share.first + side, share.first + share.pieces + side) for side in (0, 1))
        window = Window(self.batch, share.start, share.start + share.pieces * share.length)
        kernel = self._kernel_for(kind, share)
        ends = Ends(taken.alphas[starts].copy(), None if taken.behind is None else taken.behind[stops].copy())
        frames = Frames(share.start, share.start + share.length, self._scores(window, share.start), [])
        result = kind.work(kernel, window, frames, ends)
        handed.alphas[stops] = ends.alphas
        if handed.behind is not None:
            handed.behind[starts] = ends.behind
        if share.pieces > 1:
            self._idle.append(kernel)
        return result

    def _kernel_for(self, kind: Pass, share: Share) -> Any:
        """The last piece ends the batch's own job, and so reports the log-likelihood of its frames."""
        if share.start + share.length == self.batch.frames:
            return self.kernel(kind.purpose, self.jobs, kind.maximise)
        if share.pieces > 1:
            with suppress(IndexError):
                return self._idle.pop()
        jobs = self._side_by_side(share.pieces, share.length)
        return self.kernel(kind.purpose, jobs, kind.maximise, np.zeros(share.pieces))

    def _margin(self, kind: Pass) -> int:
        """How many frames the model takes to forget, from trials at a few places; 0 if it takes too many."""
        lanes, forward = simd.kernel("kernels").lanes, kind._replace(goes_back=False)
        places = np.linspace(0, self.batch.frames, lanes + 2).astype(np.intp)[1:-1]
        longest = min(places[0] // 2, self._longest_piece() // 2, MOST_MARGIN)
        margin = LEAST_MARGIN
        if 2 * margin > longest:
            return 0
        alphas = self._guessed(forward, places, margin).alphas
        while margin < longest:
            longer = min(4 * margin, longest)
            better = self._guessed(forward, places, longer).alphas
            if (gap := _gaps(alphas, better).max()) < 0.1:
                # Errors shrink geometrically. A margin that proves too short costs only a second round.
                needed = 1.5 * margin * np.log(SUM_TOLERANCE) / np.log(max(gap, SUM_TOLERANCE))
                return min(int(needed), longest) if needed < 4 * longest else 0
            margin, alphas = longer, better
        return 0

    def _longest_piece(self) -> int:
        frame_bytes = batches.NUMBER_BYTES * (self.plan.slots + self.plan.states)
        return batches.MEMORY // (simd.kernel("kernels").lanes * frame_bytes)

    def _shares(self, margin: int) -> list[Share]:
        """A short first piece, which has the first frames' rules; full vectors of pieces; and a short last one."""
        lanes, head = simd.kernel("kernels").lanes, margin + len(self.plan.frames)
        middle = self.batch.frames - head - margin
        wanted = max(SHARE_NUMBERS // (lanes * (self.plan.slots + 2 * self.plan.states)), 12 * margin)
        vectors = -(-middle // (lanes * min(wanted, self._longest_piece())))
        if vectors > EVEN_SHARES:
            vectors += -vectors % EVEN_SHARES
        length = middle // (lanes * vectors)
        shares = [Share(1 + k * lanes, lanes, head + k * lanes * length, length) for k in range(vectors)]
        tail = head + vectors * lanes * length
        return [Share(0, 1, 0, head), *shares, Share(1 + vectors * lanes, 1, tail, self.batch.frames - tail)]

    def _guessed(self, kind: Pass, cuts: np.ndarray, margin: int) -> Ends:
        """The ends at some cuts, from the `margin` frames on either side of each."""
        lanes = simd.kernel("kernels").lanes
        vectors = SHARE_NUMBERS // (2 * EVEN_SHARES * margin * lanes * (self.plan.slots + 1))
        size = lanes * max(1, vectors)
        groups = [cuts[first : first + size] for first in range(0, len(cuts), size)]
        with side_by_side(lambda own: self._around(kind, own, margin), groups, self.options.threads) as done:
            alphas, behind = zip(*done, strict=True)
        return Ends(np.concatenate(alphas), np.concatenate(behind) if kind.goes_back else None)

    def _around(self, kind: Pass, cuts: np.ndarray, margin: int) -> Ends:
        """The frames around the cuts are laid end to end. Each run through them starts with all states alike."""
        offsets, [whole] = np.arange(-margin, margin if kind.goes_back else 0), self.batch.sequences
        nearby, start = whole.at((cuts[:, None] + offsets).ravel()), len(self.plan.frames)
        batch = Batch(self.batch.planner, self.plan, self.batch.members, [nearby], self.batch.sets, nearby.length)
        scores = self._scores(Window(batch, 0, nearby.length), start)
        purpose, jobs = Purpose(keeps_inner_layers=kind.maximise), self._side_by_side(len(cuts), len(offsets))
        kernel = self.kernel(purpose, jobs, kind.maximise, np.zeros(len(cuts)))
        alike = np.zeros((len(cuts), len(kernel.new_carry()), 2))
        alike[..., 0], alike[:, self.plan.states_at(start)[0].shape[1] :, 1] = 1, -np.inf
        alphas, after = alike.copy(), Frames(start + margin, start + 2 * margin, scores, [])
        kernel.score(Frames(start, start + margin, scores, []), _flat(alphas))
        if not kind.goes_back:
            return Ends(_levelled(alphas)[0], None)
        if kind.maximise:
            states = np.full(len(cuts), -1, dtype=np.intc)
            kernel.trace(after, _flat(alphas.copy()), None, states)
            return Ends(_levelled(alphas)[0], states)
        kernel.smooth(after, _flat(alphas.copy()), _flat(alike))
        return Ends(_levelled(alphas)[0], _levelled(alike)[0])

    def _side_by_side(self, count: int, length: int) -> Jobs:
        """Jobs that never end, each of which starts `length` rows after the one before."""
        return Jobs(ENDLESS.lengths.repeat(count), np.arange(count) * length, self.jobs.entry_rows.repeat(count))

    def _scores(self, window: Window, start: int) -> list[Column]:
        return self.columns(window.all_scores(self.sets), start)


def _flat(carries: Any) -> np.ndarray:
    """The carries of several jobs, as a kernel takes them."""
    return carries.reshape(-1, 2)


def _are_usable(carries: np.ndarray) -> bool:
    return bool((np.abs(carries[..., 1].max(axis=1)) < ExactRun.most_resolved).all())


def _levelled(carries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each carry divided by its largest number, and the logarithms of those to base 2."""
    mantissas, exponents = carries[..., 0], carries[..., 1]
    top = exponents.max(axis=1)
    exponents = exponents - np.where(top > -np.inf, top, 0)[:, None]
    largest = np.maximum((mantissas * np.exp2(exponents)).max(axis=1), 1e-300)
    return np.stack([mantissas / largest[:, None], exponents], axis=2), top + np.log2(largest)


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of levelled carries, the most that a state's logarithms differ by, beyond their own last digits."""
    ours, theirs = (np.maximum(c[..., 1], -1e300) + np.log2(np.maximum(c[..., 0], 1e-300)) for c in (first, second))
    return (np.abs(ours - theirs) - 1e-14 * np.abs(ours)).max(axis=1)


def _corrected(taken: Ends, handed: Ends, tolerance: float) -> np.ndarray:
    """Replace the ends that were guessed wrong. Returns, for each piece, whether it took one of those."""
    wrong = np.zeros(len(taken.alphas) - 1, dtype=bool)
    cuts = 1 + np.flatnonzero(_gaps(taken.alphas[1:-1], handed.alphas[1:-1]) > tolerance)
    taken.alphas[cuts], wrong[cuts] = handed.alphas[cuts], True
    if taken.behind is not None and handed.behind is not None:
        ours, theirs = taken.behind[1:-1], handed.behind[1:-1]
        cuts = 1 + np.flatnonzero(ours != theirs if ours.ndim == 1 else _gaps(ours, theirs) > tolerance)
        taken.behind[cuts], wrong[cuts - 1] = handed.behind[cuts], True
    return wrong
