import warnings

import numpy as np
import pandas as pd

from me2vec_pipeline.inference import frames
from me2vec_pipeline.inference.frames import FrameReader
from me2vec_pipeline.inference.plain_frames import NotPlain

FACTS = {
    "birth_date": [
        "1950-03-05",
        "1950-12-31 10:00",
        "1960-02-29",
        "1900-01-01",
        "2045-01-01",
        None,
    ],
    "birth_year": [1950, 1971, 1910, 1909, 2020, 2021, 0, None],
    "sex": ["F", "male", "unknown", "x", "1", "2", None],
    "age_years": [40, None, None, None],
}
TIMES = [
    "2020-03-04",
    "2020-03-05",
    "2020-03-05 00:00",
    "2020-12-31 09:00",
    "2021-07-01",
    "2019-01-01",
]


def with_facts(frame, rng):
    some = [name for name in FACTS if rng.random() < 0.3]
    return frame.assign(**{n: rng.choice(np.array(FACTS[n], object), len(frame)) for n in some})


def test_the_short_way_gives_the_readers_windows(monkeypatch):
    rng, reader, short_way, taken = (
        np.random.default_rng(0),
        FrameReader(),
        frames.plain_windows,
        [],
    )
    events = pd.DataFrame({"patient_id": "a", "date": ["2020-01-05", "2020-11-02"], "code": "x"})
    journeys = [reader.journeys(events), reader.journeys(events.assign(sex="M", birth_year=1980))]

    def watched(*tables):
        taken.append(short_way(*tables))
        return taken[-1]

    def refused(*_):
        raise NotPlain

    for _ in range(150):
        ids = rng.choice(["a", "b"], rng.integers(1, 3), p=[0.95, 0.05])
        samples = pd.DataFrame({"patient_id": ids, "prediction_time": rng.choice(TIMES, len(ids))})
        patients = with_facts(pd.DataFrame({"patient_id": ["b", "a", "a"]}), rng)
        given = (
            journeys[rng.integers(2)],
            with_facts(samples, rng),
            [None, patients][rng.integers(2)],
        )
        found = []
        for way in (watched, refused):
            monkeypatch.setattr(frames, "plain_windows", way)
            with warnings.catch_warnings(action="ignore"):
                table = reader.samples(*given)
            found.append(table.astype(object).where(table.notna(), None))
        pd.testing.assert_frame_equal(*found)
    assert 50 < len(taken) < 130 and len({table.age_years[0] for table in taken}) > 5
