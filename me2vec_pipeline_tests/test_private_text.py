"""One person's text, planted in every column of every source, stays in the patient-level folders."""

import json
import logging
import re

import pandas as pd
import pytest

from me2vec_pipeline.config import SyntheticSettings
from me2vec_pipeline.synthetic import write_population
from me2vec_pipeline_tests.helpers import SMALL, cli, communities, icu_tables, write_eicu

MARK = "zqxvk"  # followed by the column's name; short enough to survive stemming
PATIENT_COLUMNS = ("patient_id", "person_id", "subject_id", "patientunitstayid", "DESYNPUF_ID")
# Columns that the generated tables lack. Only the planted rows fill them.
FURTHER = {
    "claims": {"claims": "description specialty code_version value claim_status note"},
    "omop": {
        "condition_occurrence": "condition_source_value condition_source_concept_id",
        "drug_exposure": "drug_source_value sig",
    },
    "meds": {"0": "text_value"},
    "eicu": {"patient": "gender hospitalid"},
    "synpuf": {},
}


def write_source(source, folder):
    folder.mkdir()
    if source == "eicu":
        write_eicu(folder, *icu_tables(60))
        orders = {"patientunitstayid": range(60), "drugorderoffset": 9, "drughiclseqno": 77}
        orders |= {"drugname": None, "drugordercancelled": "No"}
        pd.DataFrame(orders).to_csv(folder / "medication.csv", index=False)
    elif source == "synpuf":
        events = communities(60)
        claims = {"DESYNPUF_ID": events.patient_id, "CLM_ID": events.index}
        claims |= dict.fromkeys(("CLM_FROM_DT", "CLM_THRU_DT"), events.date.dt.strftime("%Y%m%d"))
        claims |= {"ICD9_DGNS_CD_1": events.code, "HCPCS_CD_1": "99213"}
        claims |= {"PRF_PHYSN_NPI_1": events.doctor_id}
        pd.DataFrame(claims).to_csv(folder / "Carrier_Claims.csv", index=False)
    else:
        population = SyntheticSettings(patients=100, doctors=20, services=400)
        write_population(population, folder, source, "csv" if source != "meds" else "parquet")
    if source == "claims":  # so that the rows' text is all that there is
        (folder / "codes.csv").unlink()
        (folder / "providers.csv").unlink()


def plant(source, folder):
    """Put a marker in each column of one person's rows: alone, and behind a common value."""
    planted = 0
    for path in sorted(folder.rglob("*.*")):
        is_csv = path.suffix == ".csv"
        table = pd.read_csv(path, dtype=str) if is_csv else pd.read_parquet(path)
        who = next((name for name in PATIENT_COLUMNS if name in table), None)
        if who is None or table.empty:  # a dictionary
            continue
        texts = [name for name in table if is_csv or table[name].dtype == "str"]
        names = [*texts, *FURTHER[source].get(path.stem, "").split()]
        if table[who].is_unique:  # a second row would be a conflict, so each marks another person
            for row, name in enumerate(names):
                table.loc[row % len(table), name] = f"{MARK}{name}"
        else:
            theirs = table[table[who] == table[who].mode()[0]].tail(12)
            alone = [theirs.assign(**{name: f"{MARK}{name}"}) for name in names]
            behind = [theirs[:1].assign(**{n: theirs[n][:1] + f" {MARK}{n}"}) for n in texts]
            table = pd.concat([*alone, *behind, table])
        planted += len(names)
        table.to_csv(path, index=False) if is_csv else table.to_parquet(path, index=False)
    return planted


def is_shared(path, home):
    """All but the tables of the store. Its summaries and its saved models are shown and copied."""
    in_model = any((folder / "model.json").exists() for folder in path.parents)
    return not any(map(path.is_relative_to, (home / "store", home / "staged"))) or path.suffix == ".json" or in_model


@pytest.mark.parametrize("source", FURTHER)
def test_one_persons_text_is_in_no_log_record_report_or_model(source, tmp_path, caplog):
    caplog.set_level(logging.INFO, "me2vec_pipeline")
    write_source(source, tmp_path / "in")
    assert plant(source, tmp_path / "in") >= 4
    home, shared = tmp_path / "home", tmp_path / "shared"
    options = ("--source", source, "--input", tmp_path / "in", "--home", home, *SMALL)
    options += ("--set", "reading.max_unreadable_share=0.9")
    printed = cli("run", *options, *["--no-checks"] * (source != "claims"))
    shared.mkdir()
    cli("report", "--home", home, "--out", shared / "report.html")

    files = [shared / "report.html", *(p for p in home.rglob("*") if is_shared(p, home))]
    assert {"mlflow.db", "runs.db", "services.parquet"} <= {path.name for path in files}
    contents = {"the terminal": (printed + caplog.text).encode()}
    for path in filter(lambda path: path.is_file(), files):
        is_table = path.suffix == ".parquet"
        content = pd.read_parquet(path).to_csv().encode() if is_table else path.read_bytes()
        contents[str(path.relative_to(tmp_path))] = content
    marker = re.compile(MARK.encode() + rb"[a-z_]{1,30}", re.IGNORECASE)
    found = {place: set(marker.findall(content)) for place, content in contents.items()}
    leaks = {place: sorted(map(bytes.decode, marks)) for place, marks in found.items() if marks}
    assert not leaks, json.dumps(leaks, indent=1)
    kept = pd.concat(map(pd.read_parquet, (home / "store").rglob("services.parquet")))
    assert kept.code.str.contains(MARK, case=False).any()
