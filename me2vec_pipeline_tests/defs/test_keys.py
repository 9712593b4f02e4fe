"""One rule gives each key. It changes with all that a step depends on, and with nothing else."""

import shutil

import pytest

from me2vec_pipeline.config import Settings
from me2vec_pipeline.defs.code_version import Code
from me2vec_pipeline.defs.graph import STEPS, steps_of
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.defs.step import load
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline_tests.helpers import ROOT

WATCHED = (
    "records",
    "cohort",
    "samples",
    "service_embeddings",
    "model",
    "outcomes",
    "method_nmf_services",
)


def versions(folder):
    code = Code(folder / "me2vec_pipeline")
    return {name: code.version(*STEPS[name].functions) for name in WATCHED}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("me2vec_pipeline", "sql"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder, versions(folder)


def changed_by(checkout, file, edit):
    folder, before = checkout
    text = (folder / file).read_text()
    assert edit(text) != text
    (folder / file).write_text(edit(text))
    try:
        return {name for name, version in versions(folder).items() if version != before[name]}
    finally:
        (folder / file).write_text(text)


@pytest.mark.parametrize(
    ("file", "old", "new", "changes", "spares"),
    [
        (
            "me2vec_pipeline/source_types.py",
            "window_minutes=60",
            "window_minutes=30",
            "service_embeddings",
            None,
        ),
        (
            "me2vec_pipeline/schema.py",
            '"sex": "VARCHAR"',
            '"sex": "TEXT"',
            "records",
            "service_embeddings",
        ),
        (
            "me2vec_pipeline/evaluation/baselines/nmf.py",
            "class NonNegative",
            "X = 1\nclass NonNegative",
            "method_nmf_services",
            "model",
        ),
        ("sql/labels/samples.sql", "SELECT", "SELECT DISTINCT", "samples", "records"),
        ("me2vec_pipeline/training/steps.py", '"bytes"', '"size"', "model", "service_embeddings"),
    ],
)
def test_code_that_a_step_uses_changes_its_version(checkout, file, old, new, changes, spares):
    changed = changed_by(checkout, file, lambda text: text.replace(old, new))
    assert changes in changed and spares not in changed


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        (
            "me2vec_pipeline/reporting/export.py",
            lambda text: text.replace('"contents.json"', '"c.json"'),
        ),
        (
            "me2vec_pipeline/training/steps.py",
            lambda text: "# Why.\n\n" + text.replace('"""A second', '"""Another'),
        ),
        ("sql/cohorts/cohort.sql", lambda text: "-- It's why.\n" + text.replace("\n", "\n ")),
    ],
)
def test_comments_and_code_that_no_step_uses_change_nothing(checkout, file, edit):
    assert changed_by(checkout, file, edit) == set()


def test_every_sql_script_belongs_to_a_step_or_a_command():
    code = Code(ROOT / "me2vec_pipeline")
    code.version(*(function for step in STEPS.values() for function in step.functions))
    used = {file for _, _, files in code._read.values() for file in files}
    commands = {"sources/billing", "labels/user_windows", "prediction/ranked"}
    assert {
        name for name in code.data_files if not name.startswith("templates/")
    } - used <= commands


def test_no_step_reads_a_setting_that_it_does_not_declare(tmp_path, monkeypatch):
    values = {"dimensions": 8, "synthetic": {"patients": 700, "services": 400}}
    snapshot = Snapshot(
        Home(tmp_path).create(), "small", values | {"evaluation": {"folds": 2, "resamples": 50}}
    )
    read, made, undeclared = set(), {}, {}

    class Watched(Settings):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    def watching(function):
        def call(folder, settings, **given):
            return load(function)(folder, Watched.model_construct(**dict(settings)), **given)

        return load(function) if function == step.external else call

    monkeypatch.setattr("me2vec_pipeline.defs.snapshot.load", watching)
    for step in steps_of("embedding", "evaluation", "risk"):
        read.clear()
        made[step.name] = snapshot.build(step, {name: made[name] for name in step.upstream})
        declared = {name.split(".")[0] for name in step.settings}
        if others := (read & Settings.model_fields.keys()) - declared:
            undeclared[step.name] = others
    # The input and the label table enter by their fingerprints, and DuckDB's memory changes no row.
    assert {
        name: others - {"reading"} for name, others in undeclared.items() if others != {"reading"}
    } == {"records": {"input", "labels"}}
