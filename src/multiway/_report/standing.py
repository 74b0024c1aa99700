"""How a score stands against chance and against simpler models. Every verdict is decided here."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from multiway._evaluation.formatting import LEVEL, measure_rows, metric_name
from multiway._report.record import Record, Rival, Score


@dataclass(frozen=True, kw_only=True)
class Standing:
    """The score of the model, or of one of its targets, and what that is held against."""

    target: str | None = None
    name: str
    metric: str
    value: float
    interval: tuple[float, float] | None
    chance: float
    rivals: dict[str, Rival]
    p_of_chance: float | None = None
    """From shuffles that can reach significance."""
    p_of_X: float | None = None
    """Theirs instead if there are covariates, since the shuffles keep what those predict."""
    is_adjusted: bool = False
    is_tied_to_chance: bool = False
    """Whether it was picked for its score, and the folds cannot tell it from chance."""

    @property
    def is_above_chance(self) -> bool:
        """Whether its whole interval is."""
        return self.interval is not None and self.interval[0] > self.chance

    @property
    def beats_chance(self) -> bool:
        if self.p_of_chance is not None:
            return self.value > self.chance and self.p_of_chance <= LEVEL
        return self.is_above_chance and not self.is_tied_to_chance

    @property
    def finds_signal(self) -> bool:
        """Whether X clearly helps: beyond any covariates, or else beyond chance."""
        if "covariates" in self.rivals:
            return self.beats(self.rivals["covariates"])
        if self.is_adjusted:
            return self.p_of_X is not None and self.p_of_X <= LEVEL
        return self.beats_chance

    def beats(self, rival: Rival) -> bool:
        return self.value > rival.value and self.differs_from(rival)

    def differs_from(self, rival: Rival) -> bool:
        if self.is_shuffled(rival):
            return self.value > rival.value and rival.p_value <= LEVEL
        # A test of a few folds can miss what all the samples show.
        return rival.p_value < LEVEL or self.is_apart_from(rival)

    def is_apart_from(self, rival: Rival) -> bool:
        ours, theirs = self.interval, rival.interval
        return bool(ours and theirs and (ours[0] > theirs[1] or ours[1] < theirs[0]))

    def is_shuffled(self, rival: Rival) -> bool:
        """Tell whether its p is from the shuffles, the better test of whether X adds anything."""
        return rival.model == "covariates" and self.p_of_X is not None


def _is_adjusted(record: Record, score: Score) -> bool:
    """Tell whether the score includes what covariates or an offset would predict alone."""
    has_offset = record.model and record.model.has_offset
    return bool(score.row("covariates") or record.covariate_names or has_offset)


def overall(record: Record, score: Score) -> Standing:
    """Return the standing of the score itself, which for several targets is their mean."""
    is_adjusted = _is_adjusted(record, score)
    p_value = score.p_value if (score.smallest_p or 0) <= LEVEL else None
    rivals = {
        row.model: Rival(
            model=row.model,
            value=row.value,
            interval=row.interval,
            p_value=score.against.get(row.model, math.nan),
        )
        for row in score.models
        if row.model not in (score.model, "chance")
    }
    if p_value is not None and "covariates" in rivals:
        rivals["covariates"] = replace(rivals["covariates"], p_value=p_value)
    chance = score.row("chance")
    return Standing(
        name=score.name,
        metric=score.metric,
        value=score.value,
        interval=score.interval,
        chance=score.chance,
        rivals=rivals,
        p_of_chance=None if is_adjusted else p_value,
        p_of_X=p_value if is_adjusted else None,
        is_adjusted=is_adjusted,
        is_tied_to_chance=bool(score.n_candidates > 1 and chance and chance.tied),
    )


def of_targets(record: Record, score: Score) -> list[Standing]:
    """Return the standing of each target, if there are several."""
    rows = measure_rows(score.measures, record.target_names)
    rows = [row for row in rows if row.measure == "r2" and row.target]
    rivals = score.rivals_by_target or [[] for _ in rows]
    return [
        Standing(
            target=row.target,
            name=metric_name(row.measure),
            metric=row.measure,
            value=row.value,
            interval=(row.low, row.high),
            chance=row.chance,
            is_adjusted=_is_adjusted(record, score),
            rivals={rival.model: rival for rival in others},
        )
        for row, others in zip(rows, rivals, strict=True)
    ]


def finds_signal(record: Record, target: str | None = None) -> bool:
    """Tell whether the held-out score shows that X helps, for this target or else for any."""
    if record.score is None:
        return False
    each = of_targets(record, record.score)
    named = [standing for standing in each if standing.target == target]
    return any(s.finds_signal for s in named or [*each, overall(record, record.score)])
