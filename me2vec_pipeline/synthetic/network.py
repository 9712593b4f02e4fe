"""The synthetic doctors: regions, practices and the habits of referral between them."""

import numpy as np
import pandas as pd

from me2vec_pipeline.synthetic.conditions import HOSPITAL, PRIMARY_CARE, SPECIALTIES

DOCTORS_A_REGION = 60
PRACTICES_A_REGION = 5
MISSING_SPECIALTY = 0.08
HABITUAL_REFERRAL, OTHER_REGION = 0.65, 0.05
_BUSY_SPECIALTIES = {PRIMARY_CARE: 8.0, HOSPITAL: 1.5, "Cardiology": 2.5, "Orthopedics": 1.5}
# As in real provider files, these shares are registered under internal medicine instead.
_INTERNISTS = {PRIMARY_CARE: 0.4, HOSPITAL: 0.3} | dict.fromkeys(
    ("Cardiology", "Endocrinology", "Nephrology", "Pulmonology", "Gastroenterology"), 0.1
)


class Network:
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.regions, kinds = max(1, size // DOCTORS_A_REGION), len(SPECIALTIES)
        shares = np.array([_BUSY_SPECIALTIES.get(name, 1.0) for name in SPECIALTIES])
        # Every region has one doctor of each specialty; the rest follow the shares.
        spare = size - self.regions * kinds
        extra = rng.integers(self.regions, size=spare) * kinds
        extra += rng.choice(kinds, spare, p=shares / shares.sum())
        group = np.sort(np.concatenate([np.arange(self.regions * kinds), extra]))
        self.region, self.specialty = np.divmod(group, kinds)
        self.practice = self.region * PRACTICES_A_REGION + rng.integers(
            PRACTICES_A_REGION, size=size
        )
        missing = rng.random(size) < MISSING_SPECIALTY
        self.registered = _registered(self.specialty, rng.spawn(1)[0]).mask(missing)
        # Above 1 a doctor favours the common codes, below 1 the rare ones.
        self.coding_style = rng.lognormal(0, 0.3, size)

        appeal = rng.lognormal(0, 0.6, size)
        self._edges = np.cumsum(appeal / np.bincount(group, appeal)[group])
        practices = np.arange(self.regions * PRACTICES_A_REGION)
        self._favourite = self.local(
            np.repeat(practices // PRACTICES_A_REGION, kinds),
            np.tile(np.arange(kinds), len(practices)),
            rng,
        ).reshape(-1, kinds)

    def local(
        self, region: np.ndarray, specialty: np.ndarray | int, rng: np.random.Generator
    ) -> np.ndarray:
        """A doctor of that region and specialty, the sought-after ones more often."""
        chance = rng.uniform(1e-6, 1 - 1e-6, len(region))
        return np.searchsorted(self._edges, region * len(SPECIALTIES) + specialty + chance)

    def refer(
        self, family_doctor: np.ndarray, specialty: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Mostly the practice's usual specialist, else another nearby, rarely one far away."""
        chance = rng.random(len(family_doctor))
        anywhere = rng.integers(self.regions, size=len(chance))
        region = np.where(chance > 1 - OTHER_REGION, anywhere, self.region[family_doctor])
        usual = self._favourite[self.practice[family_doctor], specialty]
        return np.where(chance < HABITUAL_REFERRAL, usual, self.local(region, specialty, rng))


def _registered(specialty: np.ndarray, rng: np.random.Generator) -> pd.Series:
    names = pd.Series(np.array(SPECIALTIES)[specialty])
    return names.mask(rng.random(len(names)) < names.map(_INTERNISTS), "Internal medicine")
