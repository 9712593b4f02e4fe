"""A list's figures within groups of people, masked so that the groups tell no small count."""

from collections.abc import Sequence
from itertools import groupby

from me2vec_pipeline.reporting.charts import DotChart, Estimate
from me2vec_pipeline.reporting.masking import masked_parts
from me2vec_pipeline.reporting.page import Block, Table
from me2vec_pipeline.reporting.scores import Score
from me2vec_pipeline.reporting.tables import Row, with_interval, without_empty_columns
from me2vec_pipeline.reporting.wording import capital, listing, task_title, words

HOW_TO_READ = (
    "Observed over expected is 1 where the risks were right, and above 1 where they were too low. "
    "A group needs enough cases and non-cases for an AUROC. Where one group's count is small, "
    "another's is masked too, so that subtraction cannot recover it."
)


def groupings(score: Score) -> dict[str, list[Row]]:
    """The groups of each grouping hold everyone once."""

    def title(group: Row) -> str:  # which an earlier release did not store
        return group.get("by") or ("age" if group["group"].startswith("aged") else "sex")

    return {by: list(groups) for by, groups in groupby(score.finding.get("groups", ()), title)}


def shown_groups(groups: Sequence[Row]) -> list[Row]:
    """One grouping's rows with their counts masked, and without the figures that would tell those."""
    sizes = masked_parts([(group["people"],) for group in groups])
    classes = masked_parts([(g["cases"], g["people"] - g["cases"]) for g in groups])
    rows: list[Row] = []
    for group, (people,), (cases, _) in zip(groups, sizes, classes, strict=True):
        row = {"group": group["group"], "people": people, "cases": cases}
        if isinstance(people, int):
            row["expected"] = people * group["predicted"]
        told = ("observed_to_expected",) * (isinstance(people, int) and isinstance(cases, int))
        figures = (*told, "auroc", "baseline_auroc")
        rows.append(
            row | {n: v for n, v in group.items() if n.startswith(figures) and v is not None}
        )
    return rows


def group_name(by: str, group: Row) -> str:
    return group["group"] if by in ("sex", "age") else f"{words(by)}: {group['group']}"


def group_rows(score: Score) -> list[Row]:
    rows = [
        {
            "group": group_name(by, row),
            "listed": row["people"],
            "cases": row["cases"],
            "expected": f"{row['expected']:,.1f}" if "expected" in row else None,
            "observed over expected (95% CI)": ratio(row),
            "AUROC (95% CI)": with_interval(row, "auroc"),
            "the rival's AUROC": row.get("baseline_auroc"),
        }
        for by, groups in groupings(score).items()
        for row in shown_groups(groups)
    ]
    return without_empty_columns(rows)


def ratio(figures: Row, name: str = "observed_to_expected") -> str:
    if name not in figures:
        return ""
    ends = [f"{figures[key]:.2f}" for key in (f"{name}_low", f"{name}_high") if key in figures]
    return f"{figures[name]:.2f}" + f" ({' to '.join(ends)})" * bool(ends)


def group_blocks(score: Score) -> list[Block]:
    if not (by := groupings(score)):
        return []
    titled, shown = listing([words(title) for title in by]), group_rows(score)
    blocks: list[Block] = [Table(f"By {titled}", shown), HOW_TO_READ]
    groups = (group for groups in by.values() for group in groups)
    estimates = [
        Estimate.of(row["group"], group, "auroc", "baseline")
        for row, group in zip(shown, groups, strict=True)
        if "auroc_low" in group
    ]
    if len(estimates) > 1:
        everyone = Estimate.of("everyone", score.metrics, "auroc", "ours")
        title = f"{capital(task_title(score.task))}: AUROC by {titled}"
        blocks.append(DotChart(title, [everyone, *estimates]))
    return blocks
