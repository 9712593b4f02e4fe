"""How many of a ranked list to review: one sentence, a table and two curves, all cut at the depths
that `evaluation/depths.py` allows."""

from itertools import accumulate, pairwise

from me2vec_pipeline.evaluation.depths import USUAL_SHARES, Depth, advised, net_benefit, showable
from me2vec_pipeline.reporting.charts import COLOURS, Axis, Line, LineChart
from me2vec_pipeline.reporting.masking import is_small
from me2vec_pipeline.reporting.page import Block, Table
from me2vec_pipeline.reporting.scores import Score
from me2vec_pipeline.reporting.tables import Row, without_empty_columns
from me2vec_pipeline.reporting.wording import capital, task_title
from me2vec_pipeline.small_cells import MIN_SHOWN_COUNT
from me2vec_pipeline.storage.results import Result

_ROUND_SHARES, _FEW_ROWS = (*USUAL_SHARES, 0.1, 0.2, 0.5, 1), 8
_GREY = "#6b7784"


def depths_of(score: Score) -> list[Depth]:
    """From the top of the list to the whole of it. Empty where nothing was scored."""
    top = list(score.finding.get("top", ()))
    if not (tenths := score.finding.get("calibration", [])[::-1]):
        return top
    # An earlier release stored three depths, and the tenths of the list.
    sums = (accumulate([tenth[name] for tenth in tenths]) for name in ("people", "cases"))
    expected = accumulate(tenth["people"] * tenth["predicted"] for tenth in tenths)
    everyone = sum(tenth["people"] for tenth in tenths)
    return top + [
        {"share": round(listed / everyone, 2), "listed": listed, "cases": cases, "expected": risks}
        for listed, cases, risks in zip(*sums, expected, strict=True)
    ]


def advice(score: Score, result: Result | None = None) -> str:
    """The sentence that every view opens with. A `result` adds the size of its own list."""
    if not (depths := depths_of(score)):
        return ""
    if not (chosen := advised(depths)):
        return "There are too few cases, or non-cases, to say how many to review."
    (depth, is_exact), whole = chosen, depths[-1]
    cases, bound = (depth["cases"], "") if is_exact else (MIN_SHOWN_COUNT, "at least ")
    said = (
        f"Review the top {depth['listed']:,} of {whole['listed']:,} to find {bound}{cases:,} of the "
        f"{whole['cases']:,} cases: {bound}one in {_plain(depth['listed'] / cases)}, against one in "
        f"{_plain(whole['listed'] / whole['cases'])} at random."
    )
    return f"{said} {_today(score.task, depth['share'], result)}".strip()


def _today(task: str, share: float, result: Result | None) -> str:
    if not (result and result.has("risk_list")):
        return ""
    summary = result.summary("risk_list")
    if not (listed := summary["counts"].get(f"listed_for_{task}")):
        return ""
    said = f"Today's list, as of {result.manifest['as_of']}, holds"
    if is_small(listed):
        return f"{said} fewer than {MIN_SHOWN_COUNT}."
    return f"{said} {listed:,}, and the same share is its top {max(round(share * listed), 1):,}."


def _plain(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.1f}".removesuffix(".0")


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def top_rows(score: Score, mask: bool = True) -> list[Row]:
    """What a reviewer finds among the highest risks. The terminal's are exact, at the usual depths."""
    if not (depths := depths_of(score)):
        return []
    chosen, whole = advised(depths), depths[-1]
    wanted = {*(_ROUND_SHARES if mask else USUAL_SHARES), chosen and chosen[0]["share"]}
    shown = _adding_cases(showable(depths)) if mask else depths
    if not mask or len(shown) > _FEW_ROWS:
        shown = [depth for depth in shown if depth["share"] in wanted]
    rivals = _rivals(depths) if mask else depths
    theirs = {depth["share"]: depth.get("baseline_cases") for depth in rivals}
    return without_empty_columns([_row(d, whole, theirs.get(d["share"])) for d in shown])


def _adding_cases(depths: list[Depth]) -> list[Depth]:
    """Without those that find no more than the one before. The whole list stays."""
    added = [lower for upper, lower in pairwise(depths[:-1]) if lower["cases"] > upper["cases"]]
    return [*depths[:-1][:1], *added, *depths[-1:]]


def _row(depth: Depth, whole: Depth, rivals: int | None) -> Row:
    listed, cases, days = depth["listed"], depth["cases"], depth.get("median_lead_days")
    is_part = depth is not whole
    lowest = depth.get("lowest_risk") if is_part else None
    return {
        "highest risks": f"top {_percent(depth['share'])}" if is_part else "everyone",
        "risk from": None if lowest is None else _percent(lowest),
        "reviewed": listed,
        "cases found": cases,
        "of all cases": f"{cases / whole['cases']:.0%}",
        "reviews for one case": _plain(listed / cases) if cases else None,
        "the rival finds": rivals if is_part else None,
        "median days found before": f"{days:.0f}" if cases and days is not None else None,
    }


def _rivals(depths: list[Depth]) -> list[Depth]:
    """Its list has another order, and so depths of its own, where possible the same as ours."""
    if "baseline_cases" not in depths[-1]:
        return []
    ours = [depth["share"] for depth in showable(depths)]
    return showable(depths, "baseline_cases", [*(s for s in USUAL_SHARES if s in ours), *ours])


def review_blocks(score: Score) -> list[Block]:
    if not (depths := depths_of(score)) or len(shown := showable(depths)) < 2:
        return ["No part of this list can be shown, since any cut would give away a small count."]
    title, whole = capital(task_title(score.task)), depths[-1]
    priced = [depth for depth in shown[:-1] if depth["cases"] and "lowest_risk" in depth]
    blocks: list[Block] = [Table("Among the highest risks", top_rows(score))]
    if (chosen := advised(depths)) and chosen[1] and chosen[0] in priced:
        blocks.append(_benefit_sentence(chosen[0], whole))
    blocks.append(_cases_curve(title, shown, _rivals(depths)))
    if len({depth["lowest_risk"] for depth in priced}) > 1:
        blocks.append(_decision_curve(title, priced[::-1], whole))
    return blocks


def _benefit_sentence(depth: Depth, whole: Depth) -> str:
    risk = depth["lowest_risk"]
    ours, everyone = (1000 * net_benefit(reviewed, whole, risk) for reviewed in (depth, whole))
    return (
        f"The top {_percent(depth['share'])} have a risk of {_percent(risk)} or more. Reviewing "
        f"them assumes that one case is worth {_plain(1 / risk)} reviews. At that price the net benefit "
        f"is {ours:,.1f} cases for every 1,000 on the list, against {everyone:,.1f} for reviewing "
        "everyone and 0 for reviewing nobody."
    )


def _cases_curve(title: str, ours: list[Depth], rivals: list[Depth]) -> LineChart:
    def line(name: str, depths: list[Depth], cases: str, colour: str, dots: bool) -> Line:
        xs, ys = ([0, *(depth[key] for depth in depths)] for key in ("listed", cases))
        return Line(name, xs, ys, colour, dots=dots)

    lines = [line("the list", ours, "cases", COLOURS[0], True)]
    if len(rivals) > 1:
        lines.append(line("the count rival", rivals, "baseline_cases", COLOURS[1], False))
    lines.append(line("at random", ours[-1:], "cases", _GREY, False))
    x = Axis.spanning("reviewed, from the highest risk down", lines[0].xs)
    return LineChart.along(f"{title}: cases found by the number reviewed", x, "cases found", lines)


def _decision_curve(title: str, depths: list[Depth], whole: Depth) -> LineChart:
    risks = [depth["lowest_risk"] for depth in depths]
    ours = [1000 * net_benefit(depth, whole, depth["lowest_risk"]) for depth in depths]
    x, rate = Axis.spanning("the risk from which to review", [0, *risks], True), _rate(whole)
    # Reviewing everyone gains nothing at a threshold of the overall rate, and loses beyond it.
    steps = [min(rate, x.high) * k / 8 for k in range(9)]
    everyone = [max(1000 * net_benefit(whole, whole, risk), 0) for risk in steps]
    lines = [
        Line("the list", risks, ours),
        Line("everyone", steps, everyone, COLOURS[2], dots=False),
        Line("nobody", [x.low, x.high], [0, 0], _GREY, dots=False),
    ]
    return LineChart.along(f"{title}: net benefit", x, "net cases for every 1,000", lines)


def _rate(depth: Depth) -> float:
    return depth["cases"] / depth["listed"]
