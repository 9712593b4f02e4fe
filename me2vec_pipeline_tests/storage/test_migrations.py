import shutil

import pandas as pd
import pytest

from me2vec_pipeline import ME2Vec
from me2vec_pipeline.config import nest, resolve
from me2vec_pipeline.config.retired import RETIRED
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.defs.staleness import last_outcomes
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.prediction.saved import load_risk_models, save_risk_models
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import all_results, publish
from me2vec_pipeline_tests.helpers import ROOT, cli, communities


def test_stored_settings_keep_their_meaning_wherever_they_are_loaded(tmp_path):
    stored = nest(dict.fromkeys(RETIRED, "0"))
    home = Home(tmp_path).create()
    home.record_dataset("a", stored)
    manifest = {"dataset": "a", "partition": "latest", "values": stored, "settings": stored}
    publish(home, "results", manifest)
    loaded = [home.datasets()["a"]]
    for read in (all_results(home)[0].manifest, last_outcomes(Snapshot(home, "a", {}))["latest"]):
        loaded += [read["values"], read["settings"]]
    for settings in map(resolve, loaded):
        assert not settings.services.blend and not settings.patients.idf


@pytest.mark.parametrize("setting", [s for s in RETIRED if s.startswith(("services", "patients"))])
def test_python_refuses_a_retired_setting_with_its_upgrade_step(setting):
    with pytest.raises(UserError, match=RETIRED[setting]):
        ME2Vec(settings={setting: 1}).fit(communities(30))


def test_risk_models_of_format_1_make_their_old_list_also_once_saved_again(tmp_path):
    """A study whose settings name a gap and risk codes that it never had, and readmission."""
    fixture = ROOT / "me2vec_pipeline_tests" / "fixtures" / "risk_format_1"
    save_risk_models(load_risk_models(fixture / "risk"), tmp_path / "again")
    old = pd.read_csv(fixture / "list.csv", index_col=["task", "patient_id"]).risk.sort_index()
    for model in (fixture / "risk", tmp_path / "again"):
        new = ("--model", model, "--source", "claims", "--input", fixture / "extract")
        assert "a first case code within 365 days" in cli(
            "score", *new, "--out", tmp_path / "l.csv"
        )
        listed = pd.read_csv(tmp_path / "l.csv", index_col=old.index.names).risk.sort_index()
        pd.testing.assert_series_equal(listed, old, atol=1e-5)


def test_a_home_of_format_3_gives_its_list_and_so_do_its_risk_models(tmp_path):
    fixtures = ROOT / "me2vec_pipeline_tests" / "fixtures"
    home = ("--home", shutil.copytree(fixtures / "format_3" / "home", tmp_path / "home"))
    cli("export", *home, "--out", tmp_path / "out")
    extract = ("--source", "claims", "--input", fixtures / "risk_format_1" / "extract")
    old = pd.read_csv(fixtures / "format_3" / "list.csv", index_col=["task", "patient_id"]).risk
    for which in (home, ("--model", tmp_path / "out" / "model", *extract)):
        cli("score", *which, "--out", tmp_path / "l.csv")
        listed = pd.read_csv(tmp_path / "l.csv", index_col=old.index.names).risk
        pd.testing.assert_series_equal(listed.sort_index(), old.sort_index(), atol=1e-5)
