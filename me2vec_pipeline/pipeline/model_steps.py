"""The steps from journeys to the saved model. Each fills a folder and returns a summary."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from me2vec_pipeline.config import ModelSettings, Settings
from me2vec_pipeline.embedding.alignment import align
from me2vec_pipeline.embedding.doctors.stage import Activity, DoctorStage, fit_doctors
from me2vec_pipeline.embedding.journeys import Journeys, microseconds
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.patients.stage import fit_patients
from me2vec_pipeline.embedding.services.stage import PlacedServices, ServiceStage, fit_services
from me2vec_pipeline.reporting import figures
from me2vec_pipeline.reporting.tables import MIN_SHOWN_COUNT
from me2vec_pipeline.storage import saved_model

Summary = dict[str, Any]
_MOVED_SHOWN = 15


def censor(journeys: Journeys, samples: pd.DataFrame) -> Journeys:
    """Cut the journeys of sampled people at their first prediction time."""
    first = samples.groupby("person_id").prediction_time.min().reindex(journeys.patients.person_id)
    end = np.where(first.isna(), np.iinfo(np.int64).max, microseconds(first))
    return journeys.until(np.arange(len(journeys)), end)


def embed_services(folder: Path, journeys: Journeys, settings: ModelSettings) -> Summary:
    stage = fit_services(journeys, settings)
    saved_model.save_services(stage, folder)
    shown = figures.shown_rows(stage.services.people)
    figures.service_map(stage.services.iloc[shown], stage.vectors[shown]).save(
        folder / "services.png"
    )
    placed = stage.place(journeys.services)
    commonest = (
        stage.services.iloc[shown[:1]] if len(shown) < 8 else stage.services.nlargest(8, "people")
    )
    return {
        "counts": {
            "with_own_vector": len(stage.services),
            "placed_by_relatives": int(((placed.own_row < 0) & (placed.rarity > 0)).sum()),
            "not_placed": int((placed.rarity == 0).sum()),
        },
        "preview": [
            {"service": name, "people": int(people)}
            for name, people in zip(figures.service_names(commonest), commonest.people, strict=True)
        ],
        "losses": stage.losses,
    }


def embed_doctors(
    folder: Path, journeys: Journeys, placed: PlacedServices, settings: ModelSettings
) -> Summary:
    stage = fit_doctors(journeys, placed, settings)
    saved_model.save_doctors(stage, folder)
    if len(shown := figures.shown_rows(stage.doctors.people)):
        points = figures.principal_plane(stage.vectors[shown])
        chart = figures.doctor_map(
            stage.doctors.specialty.iloc[shown], points, "principal components"
        )
        chart.save(folder / "doctors.png")
    return {
        "counts": {
            "with_own_vector": len(stage.doctors),
            "seen_with_too_few_people": len(journeys.doctors) - len(stage.doctors),
            "specialties": len(stage.specialties),
            "specialties_inferred": int(stage.doctors.specialty_probability.notna().sum()),
        },
        "note": _doctor_note(stage, journeys, settings),
        "losses": stage.classifier.losses if stage.classifier else [],
    }


def _doctor_note(stage: DoctorStage, journeys: Journeys, settings: ModelSettings) -> str:
    if journeys.doctors.empty or not settings.doctors.enabled:
        return "No doctors are used, so patient vectors come from services alone."
    notes = []
    if not stage.classifier:
        notes.append(
            "With fewer than two specialties to learn, doctors are the mean of their services."
        )
    if rare := len(journeys.doctors) - len(stage.doctors):
        notes.append(
            f"{rare:,} of {len(journeys.doctors):,} doctors saw fewer than {settings.min_people} "
            "people, and take their specialty's vector or the average doctor's."
        )
    return " ".join(notes)


def embed_patients(
    folder: Path,
    training: Journeys,
    journeys: Journeys,
    services: ServiceStage,
    doctors: DoctorStage,
    settings: ModelSettings,
) -> Summary:
    placed = services.place(journeys.services)
    stage = fit_patients(training, placed, doctors, settings)
    saved_model.save_patients(stage, folder)
    vectors, known = stage.embed(journeys, placed, doctors, settings)
    saved_model.write_arrays(
        folder / "patients.safetensors", {"vectors": vectors, "known_events": known}
    )
    return {
        "counts": {"patients": len(vectors), "with_no_known_event": int((known == 0).sum())},
        "losses": stage.losses,
    }


def align_to_anchor(folder: Path, model: Model, anchor: Model, journeys: Journeys) -> Summary:
    rotations, shared = align(model, anchor, journeys)
    saved_model.write_arrays(folder / "rotations.safetensors", rotations)
    shown = shared[shared.people >= MIN_SHOWN_COUNT]
    moved = shown.nsmallest(_MOVED_SHOWN, "cosine")
    return {
        "counts": {"shared_services": len(shared)},
        "median_cosine": float(shown.cosine.median()) if len(shown) else None,
        "moved": [
            {"service": name, "cosine": float(cosine)}
            for name, cosine in zip(figures.service_names(moved), moved.cosine, strict=True)
        ],
    }


def save_model(
    folder: Path, model: Model, training: Journeys, journeys: Journeys, settings: Settings
) -> Summary:
    """The saved model, and beside it a vector for every service and doctor of the cohort."""
    rules = settings.cohort.model_dump(include={"medications", "drop_repeats", "attending"})
    rules["own_codes_only"] = settings.cohort.min_code_count > 1
    model = replace(model.with_recommender(training), event_rules=rules)
    saved_model.save_model(model, folder / "model")
    services, service_vectors = model.embed_services(journeys.services)
    doctors, doctor_vectors = model.embed_doctors(Activity.of(journeys), model.place(journeys))
    services.to_parquet(folder / "services.parquet")
    doctors.to_parquet(folder / "doctors.parquet")
    saved_model.write_arrays(
        folder / "vectors.safetensors", {"services": service_vectors, "doctors": doctor_vectors}
    )
    return {"counts": {"bytes": sum(path.stat().st_size for path in (folder / "model").iterdir())}}
