"""The eICU Collaborative Research Database."""

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.discovery import named
from me2vec_pipeline.sources.reading.staging import Field, Stager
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
        "age": Field(),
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
        "drugordercancelled": _TEXT,
        "drugname": _TEXT,
        "drughiclseqno": Field("id", "column"),
    },
}


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    required = [name for name in TABLES if name != "medication"]
    if missing := [name for name in required if not named(found, name)]:
        raise UserError(
            f"{settings.input} lacks the eICU table {', '.join(missing)} (.csv, .csv.gz or "
            ".parquet). The input is the folder that holds the tables."
        )
    wanted = TABLES if settings.cohort.medications else required
    return [table for name in wanted for table in named(found, name)]


def load(stager: Stager, tables: list[InputTable], settings: Settings) -> None:
    for name, fields in TABLES.items():
        stager.stage(f"eicu_{name}", named(tables, name), fields)
    for script in ("stays", "events", "care_team"):
        run_script(stager.db, f"sources/eicu/{script}")
