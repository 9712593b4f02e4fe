"""What a check concludes."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from me2vec_pipeline.errors import NotApplicable, NotEnoughData

Status = Literal["passed", "warning", "too little data", "not applicable"]
_WORST_FIRST: tuple[Status, ...] = ("warning", "passed", "too little data", "not applicable")
CLEARLY_WORSE = 0.005  # a large sample makes even a trifling gap significant


@dataclass(frozen=True)
class Finding:
    """One task's outcome. `headline` names the metric that decided it."""

    task: str
    status: Status
    message: str
    headline: str = ""
    metrics: dict[str, float] = field(default_factory=dict)


def beats_chance(metrics: dict[str, float], name: str, chance: float) -> bool:
    """In cross-validation each pair of people counts twice, with either as the one scored. On
    random labels that doubles the variance which resampling shows, so the interval is widened."""
    return metrics[name] - 2**0.5 * (metrics[name] - metrics[f"{name}_low"]) > chance


def judge(task: str, metrics: dict[str, float], headline: str, chance: float) -> Finding:
    """Warn where the score could be chance, or lies clearly below the baseline."""
    status: Status = "warning"
    if not beats_chance(metrics, headline, chance):
        message = "no better than chance"
    elif metrics[f"{headline}_difference_high"] < -CLEARLY_WORSE:
        message = "clearly worse than the baseline"
    elif metrics[f"{headline}_difference_low"] > 0:
        status, message = "passed", "better than the baseline"
    else:
        status, message = "passed", "level with the baseline"
    return Finding(task, status, message, headline, metrics)


def attempt(task: str, evaluate: Callable[[], Finding]) -> Finding:
    try:
        return evaluate()
    except NotEnoughData as reason:
        return Finding(task, "too little data", str(reason))
    except NotApplicable as reason:
        return Finding(task, "not applicable", str(reason))


def summarize(check: str, findings: list[Finding]) -> dict[str, Any]:
    """A check's status, its findings and its flat metrics, named check/metric or check/task/metric."""
    metrics: dict[str, float] = {}
    for finding in findings:
        prefix = check if finding.task == check else f"{check}/{finding.task}"
        metrics |= {f"{prefix}/{name}": value for name, value in finding.metrics.items()}
    status = min((finding.status for finding in findings), key=_WORST_FIRST.index)
    return {
        "status": status,
        "findings": [asdict(finding) for finding in findings],
        "metrics": metrics,
    }
