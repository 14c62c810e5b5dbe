"""Going up ladders of approximations, cheapest rung first, until each sequence has an answer that can be trusted."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, cast

from dbnav.compiler.plan import TooLarge
from dbnav.engine.approximate.estimates import AIM, Answer, Attempt, Verdict, averaged, first_result
from dbnav.engine.approximate.ladders import FactoredLadder, Ladder, Rung, SparseLadder
from dbnav.engine.evidence import renumbered
from dbnav.engine.interface import Engine
from dbnav.engine.sparse.engine import NothingKept

WITHIN_REACH = 4
"""Averaging may bring an error down from this many times `max_error`."""
NOISY_DROPPED = 0.002
"""A sparse run that drops less than this in a frame hardly depends on its draws."""
MOST_TIED_NODES = 64
"""With more nodes than this in the frontier, a cheap sparse run is too rough to expose the factored frontier."""
LITTLE_DROPPED = 0.03
"""After a sparse run that drops less than this in a frame, the next one will probably settle the matter."""

Ask = Callable[[Engine], list[Answer]]
Judge = Callable[[Sequence[Attempt[Answer]]], Verdict[Answer]]


class Climb(Generic[Answer]):
    """Each sequence has attempts and a verdict of its own, and leaves the climb as soon as that is good enough."""

    def __init__(self, engine: Engine, ask: Ask[Answer], judge: Judge[Answer]) -> None:
        self.engine = engine
        self.ask: Ask[Answer] = ask
        self.judge: Judge[Answer] = judge
        self._attempts: list[list[Attempt[Answer]]] = [[] for _ in engine.sequences]
        self._verdicts: dict[int, Verdict[Answer]] = {}
        self._failures: dict[int, Exception] = {}
        self._sparse_is_next = False
        self._aim = AIM * engine.options.max_error

    def up(self, ladders: Sequence[Ladder]) -> list[Verdict[Answer]]:
        """Each sequence's best answer, good enough or not."""
        rungs = {ladder: ladder.rungs() for ladder in ladders}
        upcoming = {ladder: rung for ladder, own in rungs.items() if (rung := next(own, None))}
        self._sparse_is_next = any(map(_needs_witness, ladders))
        while upcoming and (numbers := self._unsettled(any(rung.is_sparse for rung in upcoming.values()))):
            ladder = min(upcoming, key=lambda ladder: self._cost(upcoming[ladder]))
            rung = upcoming.pop(ladder)
            if isinstance(ladder, SparseLadder):
                goes_on = self._try_sparse(ladder, rung, numbers)
            else:
                goes_on = self._try_factored(rung, numbers)
            if goes_on and (higher := next(rungs[ladder], None)):
                upcoming[ladder] = higher
        if unanswered := [number for number in range(len(self._attempts)) if number not in self._verdicts]:
            raise self._failures[unanswered[0]]
        return [self._verdicts[number] for number in range(len(self._attempts))]

    def _cost(self, rung: Rung) -> float:
        is_awaited = any(each.awaits_sparse and each.error <= self._aim for each in self._verdicts.values())
        return 0.0 if rung.is_sparse and (self._sparse_is_next or is_awaited) else rung.cost

    def _unsettled(self, has_sparse_rungs: bool) -> list[int]:
        """The sequences that go on climbing."""
        settled = {
            number
            for number, verdict in self._verdicts.items()
            if verdict.error <= self._aim and not (verdict.awaits_sparse and has_sparse_rungs)
        }
        return [number for number in range(len(self._attempts)) if number not in settled]

    def _try_factored(self, rung: Rung, numbers: list[int]) -> bool:
        """Returns whether a later rung may fit the budget."""
        try:
            self._attempt(rung, numbers)
        except TooLarge:
            return rung.may_be_skipped
        return True

    def _try_sparse(self, ladder: SparseLadder, rung: Rung, numbers: list[int]) -> bool:
        """Returns whether a higher rung may help."""
        dropped, is_lost = [], False
        if rung.runs > 1:
            numbers = list(filter(self._is_worth_averaging, numbers))
        for number in numbers:
            try:
                [answer] = self._attempt(rung, [number])
                dropped.append(first_result(answer).dropped or 0.0)
            except (NothingKept, TooLarge) as error:
                self._failures[number], is_lost = error, is_lost or isinstance(error, NothingKept)
        self._sparse_is_next = max(dropped, default=1) < LITTLE_DROPPED
        return is_lost or any(not ladder.is_hopeless(rung, share) for share in dropped)

    def _is_worth_averaging(self, number: int) -> bool:
        """Averaging is slow. It must have a chance to avert a refusal, and it mends only the noise of random draws."""
        if number not in self._verdicts:
            return False
        limit, last = self.engine.options.max_error, self._attempts[number][-1].answer
        is_noisy = (first_result(last).dropped or 0) > NOISY_DROPPED
        return is_noisy and limit < self._verdicts[number].error < WITHIN_REACH * limit

    def _attempt(self, rung: Rung, numbers: list[int]) -> list[Answer]:
        planner, sequences = self.engine.planner, [self.engine.sequences[number] for number in numbers]
        with renumbered(numbers):
            if rung.runs == 1:
                answers = self.ask(rung.engine(planner, sequences))
            else:
                runs: list[Any] = [self.ask(rung.run(run).engine(planner, sequences)) for run in range(rung.runs)]
                answers = cast(list[Answer], [averaged(own) for own in zip(*runs, strict=True)])
        for number, answer in zip(numbers, answers, strict=True):
            self._attempts[number].append(Attempt(rung, answer))
            self._verdicts[number] = self.judge(self._attempts[number])
        return answers


def _needs_witness(ladder: Ladder) -> bool:
    """Where links are tight, all clusters can agree on a wrong answer. A sparse run then shows a likelier one."""
    return isinstance(ladder, FactoredLadder) and ladder.links.are_tied and len(ladder.links.sizes) <= MOST_TIED_NODES
