"""Decide whether a candidate may replace the current model."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from hullwatch.learning.gate_checks import CHECKS, CheckResult, Trial


@dataclass(frozen=True)
class Judgement:
    accepted: bool
    reason: str
    figures: dict[str, dict[str, int | str]] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)
    """Kinds of traffic that a refused candidate would change, in words."""
    opposed: list[str] = field(default_factory=list)
    """The connections whose earlier attack labels a refused candidate would overturn."""


def judge(trial: Trial) -> Judgement:
    return judge_results((result for check in CHECKS for result in check(trial)), "No worse than the current model.")


def judge_results(found: Iterable[CheckResult], if_passed: str) -> Judgement:
    """The candidate passes if no check's count exceeds its allowance."""
    results = [result for result in found if result.rows]
    figures: dict[str, dict[str, int | str]] = {
        each.name: {"harm": each.count, "allowed": each.allowed, "of": each.rows, "what": each.what} for each in results
    }
    if not (failed := [result for result in results if result.count > result.allowed]):
        return Judgement(True, if_passed, figures)
    worst = max(failed, key=lambda result: (bool(result.opposed), (result.count + 1) / (result.allowed + 1)))
    reason = f"{worst.count:,} of {worst.rows:,} {worst.what}; {worst.allowed:,} would pass."
    return Judgement(False, reason, figures, worst.examples, [id_ for result in failed for id_ in result.opposed])
