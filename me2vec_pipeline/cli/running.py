"""The commands that run the pipeline or serve it."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from me2vec_pipeline.cli import options
from me2vec_pipeline.errors import NotEnoughData, UserError

if TYPE_CHECKING:
    from me2vec_pipeline.defs.launch import Launcher

as_of_option = options.date_option("--as-of", help="Use only what was known by this date.")
no_checks = click.option("--no-checks", is_flag=True, help="Skip the evaluation checks.")


def _launchers(home: Path | None, **chosen: Any) -> Iterator["Launcher"]:
    """One for each chosen dataset, which is recorded in the home once its work has succeeded."""
    from me2vec_pipeline.config import resolve
    from me2vec_pipeline.storage.home import Home
    from me2vec_pipeline.tracking import start_courier

    located = Home.locate(home)
    datasets = options.chosen_values(**chosen, recorded=located.datasets())
    for values in datasets.values():
        resolve(values)  # a mistyped setting stops everything at once
    start_courier(located.create())

    from me2vec_pipeline.defs.launch import Launcher
    from me2vec_pipeline.defs.resource import Dataset

    for name, values in datasets.items():
        yield Launcher(Dataset(located, name, values))
        located.record_dataset(name, values)


def _run_snapshot(launcher: "Launcher", job: str, as_of: date | None) -> tuple[str, dict[str, str]]:
    from me2vec_pipeline.pipeline.publishing import too_small
    from me2vec_pipeline.storage.results import LATEST

    partition = str(as_of or LATEST)
    tags = launcher.run(job, partition)
    if as_of and (reason := too_small(launcher.dataset.snapshot(partition))):
        raise NotEnoughData(reason)
    return partition, tags


@click.command()
@options.dataset
@as_of_option
@no_checks
def run(as_of: date | None, no_checks: bool, **chosen: Any) -> None:
    """Build, check and log the vectors. Without options, on built-in synthetic claims."""
    from me2vec_pipeline.reporting.summary import run_summary
    from me2vec_pipeline.storage.results import find_result

    for launcher in _launchers(**chosen):
        _, tags = _run_snapshot(launcher, "unchecked" if no_checks else "main", as_of)
        result = find_result(launcher.dataset.home, launcher.dataset.name, as_of)
        click.echo(run_summary(result, tags.get("mlflow/url"), chosen["home"]))


@click.command()
@options.dataset
@as_of_option
@click.option("--no-checks", is_flag=True, hidden=True)
def compare(as_of: date | None, no_checks: bool, **chosen: Any) -> None:
    """Run the paper's experiments over every method."""
    from me2vec_pipeline.reporting.summary import comparison_summary
    from me2vec_pipeline.storage.results import find_result

    for launcher in _launchers(**chosen):
        _, tags = _run_snapshot(launcher, "compare", as_of)
        result = find_result(launcher.dataset.home, launcher.dataset.name, as_of, "comparisons")
        click.echo(comparison_summary(result, tags.get("mlflow/url"), chosen["home"]))


@click.command()
@options.date_option("--from", "first", required=True, help="The range's first day.")
@options.date_option("--to", "last", required=True, help="Its last day.")
@options.dataset
@no_checks
def backfill(first: date, last: date, no_checks: bool, **chosen: Any) -> None:
    """Make the missing or stale snapshots of a range of dates."""
    from me2vec_pipeline.pipeline.publishing import due_partitions, too_small

    if first > last:
        raise UserError("--from lies after --to.")
    for launcher in _launchers(**chosen):
        snapshot = launcher.dataset.snapshot()
        if not snapshot.records_if_read():
            launcher.run("records", None)
        periods = [end for end in snapshot.complete_periods if first <= end <= last]
        if not periods:
            known = snapshot.records.summary
            raise UserError(
                f"No complete period ends between {first} and {last}. The records run from "
                f"{known['first_known']} to {known['last_known']}."
            )
        due = due_partitions(snapshot, first, last, with_checks=not no_checks)
        click.echo(
            f"{snapshot.dataset}: {len(due)} of {len(periods)} snapshots are missing or stale."
        )
        for partition in due:
            launcher.run("unchecked" if no_checks else "main", partition)
            reason = too_small(snapshot.at(partition))
            click.echo(f"{partition}: {f'too little data. {reason}' if reason else 'done'}")


@click.command()
@click.option(
    "--port", default=3000, type=click.IntRange(1, 65535), show_default=True, help="Dagster's port."
)
@click.option(
    "--mlflow-port",
    default=5000,
    type=click.IntRange(1, 65535),
    show_default=True,
    help="MLflow's port.",
)
@click.option("--config", type=options.PATH, help="A TOML file with more datasets to load.")
@options.home
def ui(port: int, mlflow_port: int, config: Path | None, home: Path | None) -> None:
    """Serve Dagster and MLflow on this machine only."""
    from me2vec_pipeline.defs.servers import serve
    from me2vec_pipeline.storage.home import Home

    serve(Home.locate(home), port, mlflow_port, config, click.echo)


@click.command()
@click.option(
    "--keep", type=click.IntRange(0), help="Dated snapshots to keep for each dataset. Default: all."
)
@click.option(
    "--spare-hours", default=24.0, show_default=True, help="Spare outputs used this recently."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@options.home
def prune(keep: int | None, spare_hours: float, dry_run: bool, home: Path | None) -> None:
    """Remove old snapshots, and outputs that no result needs."""
    from me2vec_pipeline.storage import results
    from me2vec_pipeline.storage.home import Home

    snapshots, size = results.prune(Home.locate(home), keep, spare_hours, dry_run)
    click.echo(
        f"{'Would remove' if dry_run else 'Removed'} {snapshots} snapshots and {size / 1e6:,.1f} MB."
    )


COMMANDS = [run, ui, compare, backfill, prune]
