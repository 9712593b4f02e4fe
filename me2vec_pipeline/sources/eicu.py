"""The eICU Collaborative Research Database."""

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.conflicts import find_conflict
from me2vec_pipeline.sources.reading.discovery import named
from me2vec_pipeline.sources.reading.reader import Field, Reader, Readings
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script

_STAY = {"patientunitstayid": Field("id", "value")}
_OFFSET, _CODE, _TEXT = Field("integer", "value"), Field("text", "value"), Field("text", "column")

TABLES = {
    "patient": _STAY
    | {
        "patienthealthsystemstayid": Field("id", "value"),
        "uniquepid": Field("id", "value"),
        "hospitalid": Field("id"),
        "gender": Field(),
        "age": Field("age"),
        "hospitaladmitoffset": _OFFSET,
        "hospitaldischargeyear": Field("integer", "value"),
        "hospitaldischargestatus": _TEXT,
        "hospitaldischargeoffset": Field("integer"),
        "unitvisitnumber": Field("integer", "column"),
        "unitstaytype": _TEXT,
        "unitdischargeoffset": Field("integer", "column"),
        "unitdischargelocation": _TEXT,
        "unitdischargestatus": _TEXT,
    },
    "admissionDx": _STAY | {"admitdxenteredoffset": _OFFSET, "admitdxpath": _CODE},
    "diagnosis": _STAY | {"diagnosisoffset": _OFFSET, "diagnosisstring": _CODE},
    "treatment": _STAY | {"treatmentoffset": _OFFSET, "treatmentstring": _CODE},
    "carePlanCareProvider": _STAY
    | {"careprovidersaveoffset": _OFFSET, "specialty": _TEXT, "managingphysician": _TEXT},
    "medication": _STAY
    | {
        "drugorderoffset": _OFFSET,
        "drugstartoffset": Field("integer"),
        "drugordercancelled": Field("label", "column"),
        "drugname": _TEXT,
        "drughiclseqno": Field("id", "column"),
    },
}
_OPTIONAL = ("carePlanCareProvider", "medication")


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    if missing := [name for name in TABLES if name not in _OPTIONAL and not named(found, name)]:
        raise UserError(
            f"The input lacks the eICU table {', '.join(missing)} (.csv, .csv.gz or "
            ".parquet). The input is the folder that holds the tables."
        )
    wanted = [name for name in TABLES if settings.cohort.medications or name != "medication"]
    return [table for name in wanted for table in named(found, name)]


def readings(tables: list[InputTable], settings: Settings) -> Readings:
    return {f"eicu_{name}": (named(tables, name), fields) for name, fields in TABLES.items()}


def load(reader: Reader, tables: list[InputTable], settings: Settings) -> None:
    reader.read_all(readings(tables, settings))
    # Every time counts from the stay's row, so neither of two rows can be preferred.
    if conflict := find_conflict(reader, "eicu_patient", "patientunitstayid", TABLES["patient"]):
        raise UserError(
            f"{conflict.place}: this row has the patientunitstayid of {conflict.earlier_place}, "
            f"and another value in '{conflict.column}'. Keep one row for each unit stay."
        )
    for script in ("stays", "events", "care_team"):
        run_script(reader.db, f"sources/eicu/{script}")
