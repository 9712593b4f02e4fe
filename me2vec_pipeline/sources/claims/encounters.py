"""What a table takes from another through an encounter or claim id."""

from dataclasses import replace

from me2vec_pipeline.sources.claims.layouts import FLAGS, IDS, OF_A_STAY, STATUSES, Layout
from me2vec_pipeline.sources.claims.selection import TableGroup, having
from me2vec_pipeline.sources.reading.reader import Reader
from me2vec_pipeline.storage.sql import run_script, scalar


def complete_from_encounters(reader: Reader, groups: list[TableGroup]) -> None:
    """Give rows their encounter's patient, date, doctor and receipt date, where they lack them."""
    encounters = [replace(group) for group in having(groups, "encounters")]
    for group in having(groups, "events", "adjustments"):
        layout = group.layout
        others = [other for other in encounters if other.view != group.view]
        if not others or not layout.has_any(IDS):
            continue
        headers = [other for other in others if _describes_encounters(other.layout)]
        has_doctor = layout.has("doctor_id") or any(code.doctor for code in layout.codes)
        if (not has_doctor and any(other.layout.has("doctor_id") for other in others)) or (
            not layout.has("known_at") and any(other.layout.has("known_at") for other in headers)
        ):
            lacking = "true"
        else:
            lacking = "care_date IS NULL OR patient_id IS NULL"
        if scalar(reader.db, f"SELECT EXISTS (FROM {group.view} WHERE {lacking})"):
            _link(reader, group, others, lacking)


def _describes_encounters(layout: Layout) -> bool:
    """Its rows are encounters or claims. Those of other tables only happened in one."""
    return not layout.codes or layout.has_any(OF_A_STAY | {"through_date", "claim_id"})


def _link(reader: Reader, group: TableGroup, others: list[TableGroup], lacking: str) -> None:
    view, layout = group.view, group.layout
    by_claim = layout.has("claim_id") and any(other.layout.has("claim_id") for other in others)
    key = "claim_id" if by_claim else "encounter_id"
    link = f"(patient_id, {key})" if layout.has("patient_id") else key
    # Lines that have versions of their own may be those of a later header.
    at_first = by_claim and not layout.has_any(STATUSES | FLAGS | {"claim_version"})
    reader.union(
        f"{view}_others",
        [
            f"""SELECT *, {link} AS link, {_describes_encounters(other.layout)} AS is_header
                FROM {other.view} WHERE {key} IS NOT NULL"""
            for other in others
        ],
    )
    reader.db.execute(
        f"""CREATE VIEW {view}_keyed AS SELECT *, {link} AS link FROM {view};
            CREATE VIEW {view}_named AS
            FROM {view}_others SEMI JOIN (FROM {view}_keyed WHERE {lacking}) USING (link);
            CREATE TABLE {view}_encounters AS FROM encounter_facts('{view}_named', {at_first});
            CREATE VIEW {view}_linked AS FROM completed_rows('{view}_keyed', '{view}_encounters')"""
    )
    group.view += "_linked"


def find_in_stays(reader: Reader, groups: list[TableGroup]) -> None:
    """Give the rows of events `in_stay` and `stay_end`, from the stay that they name."""
    stays = [g for g in groups if g.layout.has("patient_id") and g.layout.has_any(OF_A_STAY)]
    by_id = any(group.layout.has_any(IDS) for group in stays)
    events = having(groups, "events")
    linked = [
        group
        for group in events
        if (by_id and group.layout.has_any(IDS)) or (stays and group.layout.has("admission_date"))
    ]
    if linked:
        reader.union("claims_with_stays", [f"FROM {group.view}" for group in stays])
        run_script(reader.db, "sources/claims/stays")
    for group in events:
        group.may_be_in_stays = group in linked
        rule = "in_their_stays" if group.may_be_in_stays else "without_stays"
        reader.db.execute(f"CREATE VIEW {group.view}_placed AS FROM {rule}('{group.view}')")
        group.view += "_placed"
