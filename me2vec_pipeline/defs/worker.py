"""The Celery app of a worker: `celery -A me2vec_pipeline.defs.worker worker`.

dagster-celery's own app acknowledges a step when it starts, so a killed worker loses it and the run
waits for ever. Here a step is acknowledged when it ends, and otherwise goes to another worker. A
step that runs twice does no harm: the second finds the first one's output in the store.
"""

import os
from typing import Any

from celery import Task
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

MOST_DEATHS = 3
_A_DAY = 24 * 3600

app = make_app()
app.conf.task_acks_late = app.conf.task_reject_on_worker_lost = True
app.conf.broker_transport_options = app.conf.broker_transport_options | {
    "visibility_timeout": int(os.environ.get("ME2VEC_REDELIVER_SECONDS", 900))
}


class _GivesUp(Task):
    """A step that kills every worker, by taking all its memory for instance, must fail at last."""

    def before_start(self, task_id: str, *_: Any) -> None:
        starts = f"me2vec-starts-{task_id}"
        if self.backend.client.incr(starts) > MOST_DEATHS:
            raise RuntimeError(
                f"This step was started {MOST_DEATHS} times and never ended. Give the workers more "
                "memory, or raise ME2VEC_REDELIVER_SECONDS if it only takes long."
            )
        self.backend.client.expire(starts, _A_DAY)


execute_plan = create_task(app, base=_GivesUp)
