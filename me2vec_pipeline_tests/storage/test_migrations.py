import pytest

from me2vec_pipeline import ME2Vec
from me2vec_pipeline.config import nest, resolve
from me2vec_pipeline.config.retired import RETIRED
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.defs.staleness import last_outcomes
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import all_results, publish
from me2vec_pipeline_tests.helpers import communities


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
