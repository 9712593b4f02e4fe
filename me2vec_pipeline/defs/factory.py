"""Building the Dagster definitions for any datasets."""

import os
import warnings
from pathlib import Path
from typing import Any

import dagster as dg

from me2vec_pipeline.config import read_config
from me2vec_pipeline.defs import automation
from me2vec_pipeline.defs.assets import MAIN_ASSETS, main_assets
from me2vec_pipeline.defs.checks import EVALUATIONS, main_checks
from me2vec_pipeline.defs.comparison import comparison_assets, comparison_checks
from me2vec_pipeline.defs.resource import Dataset, session_resource
from me2vec_pipeline.storage.home import Home

warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)


def known_datasets(home: Home, config: str | Path | None) -> list[Dataset]:
    """Those run in this home and those of the config file, or else the built-in claims."""
    values = home.datasets() | (read_config(Path(config)) if config else {})
    return [Dataset(home, name, v) for name, v in (values or {"synthetic": {}}).items()]


def build_definitions(datasets: list[Dataset], executor: Any = None) -> dg.Definitions:
    parts = [_definitions(dataset) for dataset in datasets]
    shared = dg.Definitions(
        sensors=[automation.housekeeping(datasets)], executor=executor or dg.in_process_executor
    )
    return dg.Definitions.merge(*parts, shared)


def configured_executor() -> Any:
    """Steps run in one process, which imports the libraries once, unless there are Celery workers."""
    if not os.environ.get("ME2VEC_CELERY_BROKER"):
        return None
    from dagster_celery import celery_executor

    return celery_executor.configured(
        {"broker": {"env": "ME2VEC_CELERY_BROKER"}, "backend": {"env": "ME2VEC_CELERY_BROKER"}}
    )


def _definitions(dataset: Dataset) -> dg.Definitions:
    main = dg.AssetSelection.assets(*map(dataset.key, MAIN_ASSETS))
    evaluations = dg.AssetSelection.checks(
        *(dg.AssetCheckKey(dataset.key(asset), name) for name, (asset, _) in EVALUATIONS.items())
    )
    compared = comparison_assets(dataset)
    selections = {
        "main": (main, "From raw records to three embeddings, checked and logged."),
        "unchecked": (main - evaluations, "The main job without the evaluation checks."),
        "records": (
            dg.AssetSelection.assets(dataset.key("records")),
            "Reads and checks the input.",
        ),
        "compare": (
            dg.AssetSelection.assets(
                *compared, *map(dataset.key, ("records", "cohort", "samples"))
            ),
            "The paper's experiments over every method.",
        ),
    }
    jobs = {
        kind: dg.define_asset_job(dataset.job_name(kind), selection, description=description)
        for kind, (selection, description) in selections.items()
    }
    return dg.Definitions(
        assets=[*main_assets(dataset), *compared],
        asset_checks=[*main_checks(dataset), *comparison_checks(dataset)],
        jobs=list(jobs.values()),
        schedules=[automation.schedule(dataset, jobs["main"])],
        sensors=[automation.input_sensor(dataset, jobs["main"])],
        resources={dataset.resource_key: session_resource(dataset)},
    )
