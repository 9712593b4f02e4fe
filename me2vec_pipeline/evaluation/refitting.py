"""The settings of the models that checks fit without what they score."""

from me2vec_pipeline.config import ModelSettings, merge, nest

MOST_EVENTS = 1_000_000
# Half the default. With that many, the mean AUROC on the large real sets is within 0.003.
_ENCODER_STEPS = 200


def refit_settings(settings: ModelSettings, **changes: object) -> ModelSettings:
    """The run's own, with a shorter training and no look-up vectors. `changes` have dotted names."""
    values = settings.model_dump(include=set(ModelSettings.model_fields))
    steps = min(settings.patients.encoder_steps, _ENCODER_STEPS)
    shorter = {"services.lookup_steps": 0, "patients.encoder_steps": steps}
    return ModelSettings(**merge(values, nest(shorter | changes)))
