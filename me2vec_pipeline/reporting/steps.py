"""The comparison's last step."""

from pathlib import Path

from me2vec_pipeline.config import Settings
from me2vec_pipeline.evaluation.baselines.registry import REFERENCE
from me2vec_pipeline.evaluation.comparison import join_experiments, variants_of
from me2vec_pipeline.reporting.paper_figures import draw
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import model_settings, open_cohort

_EVENTS_DRAWN = 10_000_000


def draw_comparison(
    folder: Path, settings: Settings, cohort: Output, **experiments: Output
) -> Summary:
    joined = join_experiments(experiments)
    presets = {
        variant.entry.title: variant.settings
        for name, variant in variants_of(settings, model_settings(settings, cohort)).items()
        if name in (REFERENCE, "me2vec_paper")
    }
    journeys = open_cohort(cohort).sample(_EVENTS_DRAWN, settings.seed)
    return joined | draw(folder, journeys, presets)
