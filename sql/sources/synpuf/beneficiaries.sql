-- DE-SynPUF beneficiaries: one summary row a person and year.
CREATE OR REPLACE VIEW source_patient_rows AS
SELECT
    desynpuf_id AS patient_id,
    bene_birth_dt AS birth_date,
    bene_death_dt AS death_date,
    CASE bene_sex_ident_cd WHEN '1' THEN 'male' WHEN '2' THEN 'female' END AS sex,
    arg_min(sp_state_code, summary_year) OVER (PARTITION BY desynpuf_id) AS site,
    input_row
FROM synpuf_beneficiaries
UNION ALL BY NAME FROM no_patient_rows;

-- The files count the months of cover but do not say which. A year counts when Parts A and B
-- covered all of it, or all of it up to the month of death.
CREATE OR REPLACE VIEW source_enrolment AS
SELECT
    desynpuf_id AS patient_id,
    make_timestamp(summary_year, 1, 1, 0, 0, 0) AS start_time,
    make_timestamp(summary_year, 12, 31, 0, 0, 0) AS end_time
FROM synpuf_beneficiaries
WHERE
    least(bene_hi_cvrage_tot_mons, bene_smi_cvrage_tot_mons)
    >= CASE WHEN year(bene_death_dt) = summary_year THEN month(bene_death_dt) ELSE 12 END;
