"""What a table takes from another through an encounter or claim id."""

from me2vec_pipeline.sources.claims.layouts import IDS
from me2vec_pipeline.sources.claims.selection import TableGroup
from me2vec_pipeline.sources.reading.reader import Reader
from me2vec_pipeline.storage.sql import run_script, scalar

_OF_A_STAY = {"admission_date", "discharge_date", "bill_type", "encounter_type"}


def complete_from_encounters(reader: Reader, groups: list[TableGroup]) -> None:
    """Give rows their encounter's patient, date and doctor, where they lack them."""
    encounters = [(g, g.view) for g in groups if "encounters" in g.layout.roles]
    for group in groups:
        layout = group.layout
        if not {"events", "adjustments"} & set(layout.roles) or not layout.has_any(IDS):
            continue
        others = [(other.layout, view) for other, view in encounters if other is not group]
        if not others:
            continue
        names_doctors = layout.has("doctor_id") or any(code.doctor for code in layout.codes)
        wants_doctor = not names_doctors and any(other.has("doctor_id") for other, _ in others)
        lacking = "true" if wants_doctor else "care_date IS NULL OR patient_id IS NULL"
        if not scalar(reader.db, f"SELECT EXISTS (FROM {group.view} WHERE {lacking})"):
            continue
        by_claim = layout.has("claim_id") and any(other.has("claim_id") for other, _ in others)
        reader.union(f"{group.view}_others", [f"FROM {view}" for _, view in others])
        key = "claim_id" if by_claim else "encounter_id"
        patient = "patient_id" if layout.has("patient_id") else "''"
        reader.db.execute(
            f"""CREATE VIEW {group.view}_keyed AS
                SELECT *, ({patient}, {key}) AS link FROM {group.view};
                CREATE TABLE {group.view}_encounters AS
                WITH others AS (
                    SELECT *, ({patient}, {key}) AS link FROM {group.view}_others
                    WHERE {key} IS NOT NULL
                ), wanted AS (
                    FROM others SEMI JOIN (FROM {group.view}_keyed WHERE {lacking}) USING (link)
                )
                FROM encounter_facts('wanted');
                CREATE VIEW {group.view}_linked AS
                FROM completed_rows('{group.view}_keyed', '{group.view}_encounters')"""
        )
        group.view += "_linked"


def find_in_stays(reader: Reader, groups: list[TableGroup]) -> None:
    """Give the rows of events `in_stay` and `stay_end`, from the stay that they name."""
    stays = [g for g in groups if g.layout.has("patient_id") and g.layout.has_any(_OF_A_STAY)]
    by_id = any(group.layout.has_any(IDS) for group in stays)
    events = [group for group in groups if "events" in group.layout.roles]
    linked = [
        group
        for group in events
        if (by_id and group.layout.has_any(IDS)) or (stays and group.layout.has("admission_date"))
    ]
    if linked:
        reader.union("claims_with_stays", [f"FROM {group.view}" for group in stays])
        run_script(reader.db, "sources/claims/stays")
    for group in events:
        rule = "in_their_stays" if group in linked else "without_stays"
        reader.db.execute(f"CREATE VIEW {group.view}_placed AS FROM {rule}('{group.view}')")
        group.view += "_placed"
