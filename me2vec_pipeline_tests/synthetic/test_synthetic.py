import json

import pandas as pd

from me2vec_pipeline_tests.helpers import cli, refusal


def test_the_seed_decides_the_population(tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        cli("generate", "--out", tmp_path / name, "--patients", 50, "--seed", seed)
    a, b, c = ((tmp_path / name / "claims.csv").read_bytes() for name in "abc")
    assert a == b != c
    assert "synthetic.patients" in refusal("generate", "--out", tmp_path / "d", "--patients", 0)


def test_the_population_has_what_real_claims_have(claims):
    lines, providers, cover = (
        pd.read_csv(claims / f"{name}.csv") for name in ("claims", "providers", "enrolment")
    )
    uses = lines.code.value_counts()
    assert uses.head(len(uses) // 5).sum() > 0.55 * len(lines)
    assert 0 < providers.specialty.isna().mean() < 0.2 and providers.specialty.nunique() > 10
    assert 0 < lines.doctor_id.isna().mean() < 0.1
    assert 0 < lines[lines.code == "C91.10"].patient_id.nunique() < 0.05 * len(cover)
    covered = lines.merge(cover)
    assert covered.date.between(covered.enrolment_start, covered.enrolment_end).all()


def test_no_task_is_trivially_separable(finished):
    metrics = json.loads((finished["out"] / "metrics.json").read_text())
    assert all(value < 0.97 for name, value in metrics.items() if name.endswith("auroc"))
    assert 0.5 < metrics["specialty/accuracy"] < 0.95
