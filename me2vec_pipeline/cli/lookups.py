"""The commands that look things up in a result."""

from typing import TYPE_CHECKING, Any

import click

from me2vec_pipeline.cli import options
from me2vec_pipeline.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from me2vec_pipeline.embedding.journeys import Journeys
    from me2vec_pipeline.embedding.model import Model
    from me2vec_pipeline.storage.results import Result

listing = options.together(
    click.option(
        "--top", "-k", type=click.IntRange(1), default=10, show_default=True, help="Rows to show."
    ),
    click.option("--json", "as_json", is_flag=True, help="Print a JSON list, for programs."),
    options.result,
)


def _show(table: "pd.DataFrame", as_json: bool, title: str) -> None:
    from me2vec_pipeline.reporting.tables import as_text

    if as_json:
        click.echo(table.to_json(orient="records", indent=1))
    else:
        shown = table.drop(columns=["service_id", "known_events"], errors="ignore").dropna(
            axis=1, how="all"
        )
        click.echo(
            as_text([{"": title}]).strip()
            + "\n"
            + (as_text(shown.to_dict("records")) if len(table) else "None.")
        )


def _model(result: "Result") -> "Model":
    from me2vec_pipeline.storage.saved_model import load_model

    return load_model(result.step("model").folder / "model")


def _journey(result: "Result", patient_id: str) -> "Journeys":
    import pandas as pd

    from me2vec_pipeline.embedding.journeys import Journeys
    from me2vec_pipeline.inference.lookup.neighbours import find_row

    folder = result.step("cohort").folder
    ids = pd.read_parquet(folder / "patients.parquet", columns=["patient_id"]).patient_id
    return Journeys.read_one(
        folder, result.manifest["source"], find_row(ids, patient_id, "patient")
    )


@click.command()
@click.option("--service", help="A code, or words of its description.")
@click.option("--doctor", help="A doctor's id.")
@click.option("--patient", help="A patient's id.")
@listing
def similar(
    service: str | None,
    doctor: str | None,
    patient: str | None,
    top: int,
    as_json: bool,
    **which: Any,
) -> None:
    """List the nearest neighbours of a service, doctor or patient."""
    from me2vec_pipeline.inference.lookup.neighbours import find_service
    from me2vec_pipeline.inference.lookup.stored import stored_vectors

    asked: dict[Any, str | None] = {"services": service, "doctors": doctor, "patients": patient}
    if len(levels := [level for level, wanted in asked.items() if wanted is not None]) != 1:
        raise UserError("Give one of --service, --doctor and --patient.")
    found = stored_vectors(options.chosen_result(**which), levels[0])
    row = found.row_of(asked[levels[0]]) if service is None else find_service(found.table, service)
    name = (
        found.table.iloc[row]
        .filter(regex="^(code|description|doctor_id|specialty|patient_id)$")
        .dropna()
    )
    _show(found.around(row, top), as_json, f"Nearest to {' '.join(dict.fromkeys(name))}:")


@click.command()
@click.option("--patient", required=True, help="A patient's id.")
@click.option("--specialty", help="Only doctors of this specialty.")
@listing
def recommend(patient: str, specialty: str | None, top: int, as_json: bool, **which: Any) -> None:
    """List the likeliest doctors whom a patient has not seen yet."""
    from me2vec_pipeline.inference.lookup.recommendation import recommend

    result = options.chosen_result(**which)
    ranked = recommend(_model(result), _journey(result, patient), top, specialty)
    _show(ranked.drop(columns="patient_id"), as_json, f"Doctors for {patient}:")


@click.command()
@click.option(
    "--doctor", help="Alone: this doctor's attention weights. With --patient: why they match."
)
@click.option("--patient", help="The services and doctors behind this patient's vector.")
@click.option("--like", metavar="PATIENT", help="With --patient: why the two are alike.")
@listing
def explain(
    doctor: str | None, patient: str | None, like: str | None, top: int, as_json: bool, **which: Any
) -> None:
    """Show what lies behind a vector or a match."""
    from me2vec_pipeline.embedding.journeys import Journeys
    from me2vec_pipeline.inference.lookup import explanation

    if not (doctor or patient) or (like and (doctor or not patient)):
        raise UserError("Give --doctor, --patient, both, or --patient with --like.")
    result = options.chosen_result(**which)
    model = _model(result)
    if patient is None:
        journeys = Journeys.read(result.step("cohort").folder, result.manifest["source"])
        table, title = (
            explanation.explain_doctor(model, journeys, doctor),
            "Services by attention weight:",
        )
    elif doctor:
        table = explanation.explain_recommendation(model, _journey(result, patient), doctor)
        title = "The log-odds of this doctor that would go without each:"
    else:
        table = explanation.explain_patient(
            model, _journey(result, patient), _journey(result, like) if like else None
        )
        title = f"The cosine to {'the other' if like else 'the present'} vector that would go without each:"
    _show(table.head(top), as_json, title)


COMMANDS = [similar, recommend, explain]
