"""What a check and a profile give."""

from __future__ import annotations

from dataclasses import dataclass

from pirogue import _core


@dataclass(frozen=True)
class CheckResult:
    """The verdict of `Session.check`. It is true if the check has passed."""

    passed: bool
    max_abs_error: float
    """The largest difference in an output."""
    message: str
    """On a fault: the op, with its location, rank and index."""
    notes: list[str]
    """Where rounding was amplified or a tie flipped, if the outputs differ and no op is at fault."""

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class RankTimes:
    """Where a rank's time goes in a run."""

    compute_ms: float
    communication_ms: float
    waiting_ms: float
    other_ms: float
    """Feeding, fetching, and the gaps between ops."""


@dataclass(frozen=True)
class Cost:
    """Of one op in a run, or of all that are of one kind."""

    kind: str
    calls: float
    ms: float
    """Without waiting."""
    waiting_ms: float
    flops: float
    bytes: float
    share_of_limit: float | None
    """Of the speed that the machine allows, if the op's work is known."""
    rank: int | None = None
    value: str = ""
    """The name of one op's first result."""
    location: str = ""


def _cost_of(
    kind: str, cost: _core.Cost, rank: int | None = None, value: str = "", location: str = ""
) -> Cost:
    return Cost(
        kind,
        cost.calls,
        cost.ms,
        cost.waiting_ms,
        cost.flops,
        cost.bytes,
        cost.share_of_limit,
        rank,
        value,
        location,
    )


class Profile:
    """Where the time of a run goes, as the mean of some runs. It prints as `pir-run --profile` does."""

    run_ms: float
    ranks: list[RankTimes]
    kinds: list[Cost]
    """Summed over the ranks, the slowest first."""
    ops: list[Cost]
    """Rank by rank, in the order in which they ran."""

    def __init__(self, recording: _core.Recording) -> None:
        profile = recording.profile()
        self.run_ms = profile.run_ms
        self.ranks = [
            RankTimes(one.compute_ms, one.communication_ms, one.waiting_ms, one.other_ms)
            for one in profile.ranks
        ]
        self.kinds = [_cost_of(kind.name, kind.cost) for kind in profile.kinds]
        self.ops = [_cost_of(op.kind, op.cost, op.rank, op.value, op.location) for op in profile.ops]
        self._text = profile.text()
        self._recording = recording

    def trace(self) -> str:
        """The runs in the Trace Event Format, which Perfetto opens.

        A rank has about a million spans at most.
        """
        return self._recording.trace()

    def __repr__(self) -> str:
        return self._text
