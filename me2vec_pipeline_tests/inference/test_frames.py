import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.inference import plain_frames
from me2vec_pipeline.inference.frames import FrameReader

CELLS = {
    "patient_id": ["1", " 2", "2.0", "10", "b", "c", "d"],
    "date": ["2015-09-30", "2015-10-01", "2015-10-01 08:00:00", "2016-01-05"] * 5 + [None],
    "code": ["I50.9", "i509", "E8801", "38.9", "99213-25", "99213", "x", "y", "MEDS_DEATH", None],
}
OPTIONAL = {
    "code_system": [None, None, "DX", "icd-10", "local"],
    "code_version": [None, None, "9", "0"],
    "description": [None, "one", "one", "one", "two"],
    "doctor_id": [None, "d1", "d2", "D1", "~", "9999999999"],
    "specialty": [None, "Heart", "heart", "lung", "unknown"],
    "encounter_id": [None, "1", "1", "2", "-1"],
    "known_at": [None, "2015-10-01", "2015-10-01 12:00:00", "2016-02-01", "1900-01-01"],
    "value": [None, 1.5, 2.0, np.inf],
}


def messy_frame(seed):
    rng = np.random.default_rng(seed)
    size = [1, 6, 40, 200][seed % 4]
    cells = CELLS | {name: cells for name, cells in OPTIONAL.items() if rng.random() < 0.75}
    frame = pd.DataFrame(
        {n: [c[i] for i in rng.integers(len(c), size=size)] for n, c in cells.items()}
    )
    frame.loc[: size // 2, "date"] = frame.date.fillna("2016-01-05")
    frame.loc[0, "code"] = "I10"
    if seed % 3:
        frame["person_id"] = frame.patient_id.map({"1": "z", "b": "z", "d": "a"})
    return frame


def listed(journeys):
    """Everything that journeys say, whichever optional arrays they leave out."""
    events = pd.DataFrame(
        {name: getattr(journeys, name) for name in ("journey", "service", "doctor", "time")}
    )
    stated, names = journeys.stated_specialties()
    events = events.assign(
        available_at=journeys.time if journeys.available_at is None else journeys.available_at,
        value=np.nan if journeys.value is None else journeys.value,
        stated=np.append(names, None)[stated],
    )
    services = journeys.services.drop(columns="parents", errors="ignore")
    tables = (events, journeys.patients.iloc[:, :4], services, journeys.doctors)
    return [table.astype(object).where(table.notna(), None).to_dict("list") for table in tables]


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("seed", range(8))
def test_the_short_way_gives_the_journeys_of_the_whole_reader(seed, monkeypatch):
    frame, reader = messy_frame(seed), FrameReader(min_people=2)
    with monkeypatch.context() as patch:
        patch.delattr(FrameReader, "_read_whole")
        short = reader.journeys(frame)
    monkeypatch.setattr(plain_frames, "read_plain", lambda *_: None)
    assert listed(short) == listed(reader.journeys(frame))


def test_windows_follow_the_samples_and_a_date_includes_its_day():
    events = pd.DataFrame(
        {
            "patient_id": [1, 1, 1, 2],
            "time": ["2020-01-01", "2020-01-02", "2020-01-02 22:00:00", "2020-01-01"],
            "code": ["a", "b", "c", "a"],
        }
    )
    samples = pd.DataFrame(
        {
            "patient_id": ["2", "1", "1", "9", "1", "1"],
            "prediction_time": [
                "2020-01-05",
                "2020-01-02",
                "2020-01-02 08:00",
                "2020-01-05",
                None,
                "2020-01-05",
            ],
            "window_start": [None, None, None, None, None, "2020-01-02"],
        }
    )
    reader = FrameReader()
    journeys = reader.journeys(events)
    with pytest.warns(UserWarning, match="'prediction_time' is blank"):
        read = reader.samples(journeys, samples)
    assert list(read.patient) == [1, 0, 0, -1, -1, 0]
    assert list(journeys.sample_windows(read)[1].sizes) == [1, 3, 1, 2]
