"""Decide whether a candidate may replace the current model."""

from dataclasses import dataclass, field

from hullwatch.learning.gate_checks import CHECKS, Trial


@dataclass(frozen=True)
class Judgement:
    accepted: bool
    reason: str
    figures: dict[str, dict[str, int]] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)
    """Kinds of traffic that a refused candidate would change, in words."""
    opposed: list[str] = field(default_factory=list)
    """The connections whose earlier attack labels a refused candidate would overturn."""


def judge(trial: Trial) -> Judgement:
    """The candidate passes if no harm exceeds its allowance."""
    harms = [harm for check in CHECKS for harm in check(trial) if harm.rows]
    figures = {harm.name: {"harm": harm.count, "allowed": harm.allowed, "of": harm.rows} for harm in harms}
    if not (failed := [harm for harm in harms if harm.count > harm.allowed]):
        return Judgement(True, "No worse than the current model.", figures)
    worst = max(failed, key=lambda harm: (bool(harm.opposed), (harm.count + 1) / (harm.allowed + 1)))
    reason = f"{worst.count:,} of {worst.rows:,} {worst.what}; {worst.allowed:,} would pass."
    return Judgement(False, reason, figures, worst.examples, [id_ for harm in failed for id_ in harm.opposed])
