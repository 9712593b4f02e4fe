-- The stays, one row for each patient, and the doctor ids that stand for nobody.
CREATE TABLE record_encounters AS FROM source_encounters;

-- Someone who appears only in events or admissions is a patient too.
CREATE TABLE record_patients AS
WITH stays AS (
    SELECT
        patient_id,
        min(end_time) FILTER (died_in_hospital AND setting = 'inpatient') AS fatal_discharge
    FROM record_encounters
    GROUP BY patient_id
)

SELECT
    patient_id,
    coalesce(person_id, patient_id) AS person_id,
    CASE
        -- A two-digit year such as 45 reads as 2045, which is after every record.
        WHEN year(birth_date) < 2069 AND birth_date > (
            SELECT max(last_known_at) + INTERVAL 1 YEAR FROM spellings WHERE year(last_known_at) < 2069
        ) THEN birth_date - INTERVAL 100 YEAR
        WHEN birth_date IS NOT NULL THEN birth_date
        WHEN birth_year BETWEEN 1800 AND 2999 THEN make_timestamp(birth_year, 7, 1, 0, 0, 0)
    END AS birth_date,
    CASE
        -- A death long before the first record, in someone who has records, is a placeholder.
        WHEN has_events AND death_date < (SELECT min(first_known_at) - INTERVAL 5 YEAR FROM spellings)
            THEN fatal_discharge
        ELSE coalesce(death_date, fatal_discharge)
    END AS death_date,
    CASE
        -- 1 is male where 2 is female, as in CMS's files. Beside 0 it could be either.
        WHEN sex IN ('1', '2') AND bool_or(sex = '2') OVER () THEN if(sex = '1', 'male', 'female')
        ELSE read_sex(sex)
    END AS sex,
    site,
    known_at
FROM source_patients
FULL JOIN (
    SELECT DISTINCT patient_id, true AS has_events FROM source_events WHERE exclusion IS NULL
) USING (patient_id)
FULL JOIN stays USING (patient_id);

-- Zeros are a doctor's id only where doctors are numbered from there.
CREATE TABLE placeholder_doctors AS
SELECT doctor_id, events
FROM (
    SELECT doctor_id, count(*) AS events
    FROM source_events
    WHERE doctor_id IS NOT NULL AND exclusion IS NULL
    GROUP BY doctor_id
)
QUALIFY CASE
    WHEN regexp_full_match(doctor_id, '0+') THEN NOT bool_or(
        regexp_full_match(doctor_id, '0*[1-9]\d{0,3}') AND length(doctor_id) < 9
    ) OVER () OR length(doctor_id) >= 9
    ELSE known_doctor(doctor_id) IS NULL
END;
