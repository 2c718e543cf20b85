-- New users of celecoxib or diclofenac, followed for up to five years to a gastrointestinal bleed.
-- For OMOP CDM 5.3 or 5.4 on PostgreSQL, with the CDM's schema on the search path.
--
-- Every step works within one person_id and looks up only the vocabulary, so no patient's row depends on another's.

WITH starts AS (
    SELECT exposure.person_id,
           ancestor.ancestor_concept_id AS ingredient,
           min(exposure.drug_exposure_start_date) AS start_date
    FROM drug_exposure AS exposure
    JOIN concept_ancestor AS ancestor ON ancestor.descendant_concept_id = exposure.drug_concept_id
    WHERE ancestor.ancestor_concept_id IN (1118084, 1124300)  -- celecoxib, diclofenac
    GROUP BY exposure.person_id, ancestor.ancestor_concept_id
),

-- The first drug that a patient took. One who started both on the same day belongs to neither arm.
new_users AS (
    SELECT starts.*
    FROM starts
    WHERE NOT EXISTS (
        SELECT 1
        FROM starts AS other
        WHERE other.person_id = starts.person_id
          AND other.ingredient <> starts.ingredient
          AND other.start_date <= starts.start_date
    )
),

diagnoses AS (
    SELECT diagnosis.person_id,
           min(diagnosis.condition_start_date) FILTER (WHERE ancestor.ancestor_concept_id = 192671) AS first_bleed,
           min(diagnosis.condition_start_date) FILTER (WHERE ancestor.ancestor_concept_id = 4027663) AS first_ulcer
    FROM condition_occurrence AS diagnosis
    JOIN concept_ancestor AS ancestor ON ancestor.descendant_concept_id = diagnosis.condition_concept_id
    WHERE ancestor.ancestor_concept_id IN (192671, 4027663)  -- gastrointestinal hemorrhage, peptic ulcer
    GROUP BY diagnosis.person_id
),

deaths AS (
    SELECT person_id, min(death_date) AS death_date
    FROM death
    GROUP BY person_id
),

followed AS (
    SELECT new_users.*,
           diagnoses.first_bleed,
           diagnoses.first_ulcer,
           -- least() passes over NULL.
           least(
               diagnoses.first_bleed, deaths.death_date, period.observation_period_end_date, new_users.start_date + 1826
           ) AS end_date
    FROM new_users
    -- A year of records before the start shows that the use is new.
    JOIN observation_period AS period
      ON period.person_id = new_users.person_id
     AND new_users.start_date BETWEEN period.observation_period_start_date + 365 AND period.observation_period_end_date
    LEFT JOIN diagnoses ON diagnoses.person_id = new_users.person_id
    LEFT JOIN deaths ON deaths.person_id = new_users.person_id
)

SELECT person_id,
       end_date - start_date AS days,
       CASE WHEN first_bleed = end_date THEN 1 ELSE 0 END AS bleed,
       CASE ingredient WHEN 1118084 THEN 'celecoxib' ELSE 'diclofenac' END AS drug,
       extract(YEAR FROM start_date) - person.year_of_birth AS age,
       CASE person.gender_concept_id WHEN 8532 THEN 'female' WHEN 8507 THEN 'male' END AS sex,
       CASE WHEN first_ulcer < start_date THEN 1 ELSE 0 END AS ulcer
FROM followed
JOIN person USING (person_id)
-- This leaves out those who had bled by the day that they started, and those with no follow-up.
WHERE end_date > start_date
ORDER BY person_id;
