import pytest

from me2vec_pipeline.config import parse_assignments, read_config, resolve
from me2vec_pipeline.errors import UserError


def test_the_paper_preset_has_the_papers_values():
    s = resolve({"preset": "paper", "source": "eicu", "input": "x"})
    assert (s.services.p, s.services.q, s.services.walks, s.services.walk_length) == (4, 1, 10, 100)
    assert (s.services.context, s.services.negatives, s.services.passes) == (20, 10, 150)
    assert (s.dimensions, s.doctors.heads, s.doctors.epochs, s.patients.epochs) == (
        128,
        4,
        100,
        200,
    )
    assert (s.cohort.min_events, s.cohort.min_code_count) == (5, 100)


def test_a_users_value_wins_over_the_preset():
    s = resolve(parse_assignments(["preset=paper", "services.solver=factorize"]))
    assert (s.services.solver, s.patients.solver) == ("factorize", "gradient")


@pytest.mark.parametrize("written", ["204.10,0042", "[204.10, 0042]", '["204.10", "0042"]'])
def test_codes_stay_text(written):
    assert resolve(parse_assignments([f"study.case_codes={written}"])).study.case_codes == [
        "204.10",
        "0042",
    ]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("dimensons=64", "Unknown setting 'dimensons'. Did you mean 'dimensions'"),
        ("service.p=2", "Did you mean 'services.p'"),
        ("heads=2", "Did you mean 'doctors.heads'"),
        ("columns.patient=ID", "Did you mean 'columns.patient_id'"),
        ("dimensions=many", "Setting 'dimensions'"),
        ("dimensions=30", "multiple of doctors.heads"),
        ("services.p=nan", "Setting 'services.p'"),
        ("source=eicu", "needs an input"),
        ("services.smoothing=3", "'services.smoothing' no longer exists. Remove it"),
        ("patients.rarity=false", "Rename it to patients.idf"),
        ("dimensions", "key=value"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(UserError, match=message):
        resolve(parse_assignments([assignment]))


def test_datasets_share_top_level_values_and_paths_follow_the_file(tmp_path):
    (tmp_path / "c.toml").write_text(
        'seed = 3\n[datasets.a]\nsource = "claims"\ninput = "x.csv"\n[datasets.b]\nseed = 4\n'
    )
    assert read_config(tmp_path / "c.toml") == {
        "a": {"seed": 3, "source": "claims", "input": str(tmp_path / "x.csv")},
        "b": {"seed": 4},
    }
