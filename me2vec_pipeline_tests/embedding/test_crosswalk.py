"""ICD-9 and ICD-10 in one space."""

import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.embedding.services.crosswalk import Crosswalk
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline_tests.helpers import communities, journeys_of, model_settings

# Heart, lung and metabolic codes, each with its one main match.
NINE = "4280 4019 42731 41401 496 49390 486 7862 25000 2724 5859 2449"
TEN = "I509 I10 I4891 I2510 J449 J45909 J189 R05 E119 E785 N189 E039"


def claims(share_in_icd_10):
    events = communities(240)
    code = 4 * events.code.str[1].astype(int) + events.code.str[3:].astype(int) % 4
    later = events.patient_id.str[1:].astype(int) >= 240 * (1 - share_in_icd_10)
    return events.assign(
        code=np.where(later, np.array(TEN.split())[code], np.array(NINE.split())[code]),
        code_system=np.where(later, "ICD10CM", "ICD9CM"),
    )


@pytest.fixture(scope="module")
def both():
    return journeys_of(claims(0.25))


def in_order(services):
    return services.set_index("code", drop=False).loc[f"{NINE} {TEN}".split()]


def nearest_in_icd_9(vectors):
    nine, ten = np.split(unit_rows(vectors), 2)
    return list((ten @ nine.T).argmax(axis=1))


@pytest.mark.parametrize("seen", ["both versions", "ICD-9 only"])
def test_a_code_lies_beside_its_match_in_all_that_later_stages_read(both, seen):
    journeys = both if seen == "both versions" else journeys_of(claims(0))
    stage, services = fit_services(journeys, model_settings()), in_order(both.services)
    placed = stage.place(services)
    for vectors in (placed.vectors, stage.exported(services), placed.features.toarray()):
        assert nearest_in_icd_9(vectors) == list(range(12))
    # A quarter of the people are in ICD-10, and its codes are no rarer diseases for that.
    np.testing.assert_allclose(placed.idf[12:], placed.idf[:12], rtol=0.25)
    assert (placed.category.sum(axis=1) > 0.5).all()


def test_without_the_crosswalk_the_versions_stay_apart(both):
    stage = fit_services(both, model_settings(services__crosswalk=False))
    idf = stage.place(in_order(both.services)).idf
    assert (idf[12:] > 1.3 * idf[:12]).all()


def test_matches_are_cut_to_the_datas_codes_and_weighed_by_their_people():
    def shares(code, **people):
        own = pd.DataFrame(
            {"service_id": [f"ICD10CM:{c}" for c in people], "people": people.values()}
        )
        crosswalk = Crosswalk(own.assign(code_system="ICD10CM"), enabled=True)
        return crosswalk.equivalents(pd.Series([code])).toarray()[0]

    type_2, type_1, unrelated = shares("ICD9CM:250", E11=900, E10=50, J44=900)
    assert type_2 > 0.9 > 0.1 > type_1 > unrelated == 0
    # R05 was split after the mappings were last published.
    np.testing.assert_allclose(shares("ICD9CM:7862", R051=10, R059=30), [0.25, 0.75])
    assert not shares("ICD10CM:E119", E11=900).any()
