"""The command that writes the ranked list."""

from datetime import date
from pathlib import Path
from typing import Any

import click

from me2vec_pipeline.cli import options
from me2vec_pipeline.errors import UserError


@click.command()
@click.option("--out", type=options.PATH, required=True, help="The .parquet or .csv file to write.")
@click.option("--task", help="One task's list. Default: that of every task with a risk model.")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help="Only each task's N highest risks."
)
@click.option(
    "--model", "folder", type=options.PATH, help="A saved model, to score new records with."
)
@options.source
@click.option(
    "--samples",
    metavar="FILE",
    help="With --model, the windows to score: patient_id, prediction_time and optionally window_start.",
)
@options.result
def score(
    out: Path,
    task: str | None,
    top: int | None,
    folder: Path | None,
    samples: str | None,
    dataset: str | None,
    as_of: date | None,
    home: Path | None,
    **source: Any,
) -> None:
    """Write the ranked list of people at risk, with reasons."""
    from me2vec_pipeline.prediction.ranking import check_destination
    from me2vec_pipeline.storage.user_files import replacing_file

    check_destination(out)
    if folder is None:
        if samples or any(source.values()):
            raise UserError("To score new records or windows, name a saved model with --model.")
        with replacing_file(out, "me2vec score") as draft:
            result = options.chosen_result(home, dataset, as_of, "risk_list")
            lines = _score_result(result, task, top, draft)
    else:
        values, *others = options.chosen_values(dataset=dataset, **source).values()
        if others or "input" not in values:
            raise UserError(
                "Name the new records with --source and --input, or with --config and --dataset."
            )
        with replacing_file(out, "me2vec score", [folder, values["input"], samples]) as draft:
            lines = _score_new(folder, values, as_of, samples, task, top, draft)
    click.echo(
        "\n".join([*lines, f"Wrote {out}. It holds patient-level data, for review by clinicians."])
    )


def _score_result(result: Any, task: str | None, top: int | None, out: Path) -> list[str]:
    from me2vec_pipeline.prediction.ranking import write_list

    listed = result.step("risk_list")
    outcomes = {row["task"]: row["risk_of"] for row in listed.summary["outcomes"]}
    if task is not None:
        if task not in outcomes:
            why = [
                note for note in result.step("risk_models").summary["notes"] if f"'{task}'" in note
            ]
            raise UserError(
                (why[0] if why else f"There is no risk model for the task '{task}'.")
                + f" These tasks have one: {', '.join(outcomes)}."
            )
        outcomes = {task: outcomes[task]}
    totals = write_list(listed.folder, dict.fromkeys(outcomes, "not run"), top, out)
    return _account(outcomes, totals, f" on {listed.summary['as_of']}")


def _score_new(
    folder: Path,
    values: dict,
    as_of: date | None,
    samples: str | None,
    task: str | None,
    top: int | None,
    out: Path,
) -> list[str]:
    from me2vec_pipeline.inference.scoring import score_files
    from me2vec_pipeline.prediction.ranking import write_list
    from me2vec_pipeline.prediction.saved import load_risk_models
    from me2vec_pipeline.storage.drafts import scratch_folder

    models = load_risk_models(folder).only(task)
    with scratch_folder(out.parent) as scratch:
        listing = score_files(models, values, as_of, samples, scratch)
        backtests = {name: models.verdicts.get(name, "not run") for name in listing.tasks}
        totals = write_list(scratch, backtests, top, out)
    outcomes = {name: model.facts.outcome for name, model in models.tasks.items()}
    return listing.notes + _account(outcomes, totals, "" if samples else f" on {listing.as_of}")


def _account(outcomes: dict[str, str], totals: dict[str, dict], when: str) -> list[str]:
    lines = []
    for task, outcome in outcomes.items():
        if task not in totals:
            lines.append(
                f"{task}: nobody's outcome is open{when}. To score chosen moments, use --model with --samples."
            )
            continue
        found = totals[task]
        lines.append(
            f"{task}: {found['listed']:,} listed{when} by their risk of {outcome}, with "
            f"{found['expected_cases'] or 0:,.1f} cases expected among them."
        )
        if found["unscored"]:
            lines.append(
                f"  {found['unscored']:,} more have no risk: the records lack their patient."
            )
    return lines


COMMANDS = [score]
