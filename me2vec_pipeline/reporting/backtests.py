"""The backtest of each task's ranked list, for the report, Dagster and the terminal."""

from collections.abc import Sequence

from me2vec_pipeline.reporting.charts import Axis, Line, LineChart
from me2vec_pipeline.reporting.masking import MASK, is_small, masked_rows, shareable
from me2vec_pipeline.reporting.page import Block, Folded, Heading, Table
from me2vec_pipeline.reporting.scores import Score
from me2vec_pipeline.reporting.tables import Row, with_interval
from me2vec_pipeline.reporting.wording import capital, counted, task_title


def design(score: Score) -> str:
    if day := score.finding.get("trained_as_of"):
        said = f"The model learned from what was known by {day}, and was scored on the time after."
    else:
        said = "For want of a later period, the model was scored on people whom it had not seen."
    outcome = score.finding.get("risk_of")
    return f"{said} It gives the risk of {outcome}." if outcome else said


def top_rows(score: Score, mask: bool = True) -> list[Row]:
    """What a reviewer finds among the people with the highest risks."""
    top = score.finding.get("top", ())
    rows: list[Row] = [
        {"highest risks": f"top {100 * row['share']:g}%"}
        | {name: row[name] for name in ("listed", "cases", "precision", "lift")}
        | {
            "reviews for one case": row["number_needed_to_review"],
            "baseline's precision": row["baseline_precision"],
            "median days found before": row.get("median_lead_days"),
        }
        for row in top
    ]
    if mask:
        rows = [_masked_top(row) for row in rows]
    coarse = ("lift", "reviews for one case", "median days found before")
    return [{**row, **{n: f"{row[n]:.1f}" for n in coarse if row[n] is not None}} for row in rows]


def group_rows(score: Score) -> list[Row]:
    """Masked together, since the groups add up to the whole. A rate would undo the rounding."""
    groups = score.finding.get("groups", ())
    rows = [
        {name: group[name] for name in ("group", "people", "cases")}
        | {
            "expected cases": f"{group['people'] * group['predicted']:,.1f}",
            "AUROC": group["auroc"],
            "PR-AUC": group["pr_auc"],
            "baseline's AUROC": group["baseline_auroc"],
        }
        for group in groups
    ]
    controls = [group["people"] - group["cases"] for group in groups]
    return masked_rows([_without_few_controls(row, "people") for row in rows], controls)


def _masked_top(row: Row) -> Row:
    if is_small(round((row["baseline's precision"] or 0) * row["listed"])):
        row = {**row, "baseline's precision": None}
    return masked_rows([_without_few_controls(row, "listed")])[0]


def _without_few_controls(row: Row, total: str) -> Row:
    """Few people without the outcome are a small cell too."""
    if is_small(row[total] - row["cases"]) and not is_small(row["cases"]):
        return {**row, "cases": None, **{n: None for n, v in row.items() if isinstance(v, float)}}
    return row


def backtest_sentence(score: Score) -> str:
    """For the report's opening: the verdict, and the shortest list whose figures may be shown."""
    for row in top_rows(score):
        if row["precision"] is not None and row["lift"] is not None and row["cases"]:
            return (
                f"{score.sentence} In the backtest's {row['highest risks']}, {row['precision']:.0%} "
                f"had the outcome, which is {row['lift']} times the overall rate."
            )
    return score.sentence


def expectation(score: Score, mask: bool = True) -> str:
    metrics = shareable(score.metrics) if mask else score.metrics
    said = []
    if "observed_cases" in metrics:
        said.append(
            f"The model expected {metrics['expected_cases']:,.0f} cases, and "
            f"{metrics['observed_cases']:,.0f} occurred."
        )
    if lost := score.finding.get("lost"):
        count = MASK if mask and is_small(lost) else lost
        said.append(
            f"It leaves out {counted(count, 'prediction')} whose person left during the follow-up."
        )
    if "calibration_slope" in metrics:
        said.append(f"The calibration slope is {metrics['calibration_slope']:.2f}; 1 is ideal.")
    return " ".join(said)


def backtest_blocks(found: Sequence[Score]) -> list[Block]:
    blocks: list[Block] = []
    for score in found:
        if score.task != score.check:
            blocks.append(Heading(capital(task_title(score.task))))
        if score.value is None:
            blocks.append(score.outcome)
            continue
        said = f"{design(score)} {score.outcome}"
        if added := with_interval(score.metrics, "vectors_added_auroc", "+"):
            said += f" The vectors change its AUROC by {added}."
        blocks += [said, Table("Among the highest risks", top_rows(score))]
        if groups := group_rows(score):
            blocks.append(Table("By sex and age", groups))
        blocks.append(Folded("Every metric of this backtest", [Table("", score.metric_rows())]))
    if any(score.value is not None for score in found):
        blocks.insert(
            0,
            "Precision is the share of those listed who had the outcome, and lift is how many times "
            "better that is than choosing at random. The days are from the prediction to the outcome, "
            "where the records date it. A row with few cases shows no rates.",
        )
    return blocks


def calibration_blocks(found: Sequence[Score]) -> list[Block]:
    blocks: list[Block] = []
    for score in found:
        if score.value is None:
            continue
        title = capital(task_title(score.task))
        blocks += [Heading(title), expectation(score)]
        if len(bins := _pooled(score.finding.get("calibration", ()))) > 1:
            xs, ys = zip(*bins, strict=True)
            x, y = (
                Axis.spanning(name, [0, *xs, *ys], percent=True)
                for name in ("predicted risk", "observed rate")
            )
            line = Line("groups of like risk", xs, ys)
            blocks.append(LineChart(f"{title}: risks against outcomes", x, y, [line], True))
    if any(isinstance(block, LineChart) for block in blocks):
        blocks.insert(
            0,
            "Each dot is a group of people with like risks. On the dashed line, the outcome was as "
            "common as the model said.",
        )
    return blocks


def _pooled(bins: Sequence[Row]) -> list[tuple[float, float]]:
    """Each group's mean risk and observed rate. Neighbours are joined until no count is small."""
    pools: list[list[float]] = []  # people, cases and expected cases

    def small(pool: list[float]) -> bool:
        return is_small(int(pool[1])) or is_small(int(pool[0] - pool[1]))

    for row in bins:
        pools.append([row["people"], row["cases"], row["people"] * row["predicted"]])
        while len(pools) > 1 and (small(pools[-2]) or (row is bins[-1] and small(pools[-1]))):
            pools[-2:] = [[a + b for a, b in zip(*pools[-2:], strict=True)]]
    return [(expected / people, cases / people) for people, cases, expected in pools]
