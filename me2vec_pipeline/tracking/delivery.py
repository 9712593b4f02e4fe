"""Sending the outbox to MLflow, from this process or from one that was started early."""

import gc
import json
import logging
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from me2vec_pipeline.storage.home import Home, read_json
from me2vec_pipeline.tracking import client
from me2vec_pipeline.tracking.record import Record

log = logging.getLogger(__name__)
Sent = dict[str, dict[str, Any]]
_COURIER = "import sys; from me2vec_pipeline.tracking.delivery import wait; wait(sys.argv[1])"
_couriers: dict[Home, subprocess.Popen] = {}


def start_courier(home: Home) -> None:
    """Importing MLflow and opening its store take seconds, so another core does it meanwhile."""
    if "mlflow" not in sys.modules and home not in _couriers:
        command = [sys.executable, "-P", "-c", _COURIER, str(home.root)]
        pipe = subprocess.PIPE
        _couriers[home] = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )


def wait(root: str) -> None:
    """The courier's whole life. It leaves without delivering if its parent ends first."""
    gc.disable()
    home = Home(Path(root))
    client.prepare_store(home)
    if sys.stdin.readline():
        print(json.dumps(deliver(home)), flush=True)
    gc.freeze()


def deliver(home: Home) -> Sent:
    """Send the outbox. Returns, for each record sent, its identity -> run id, URL and tags."""
    sent: Sent = {}
    if any(home.root.glob("outbox/*.json")) and (courier := _couriers.pop(home, None)):
        with suppress(ValueError):  # it failed, and what it left is sent from here
            sent = json.loads(courier.communicate("\n")[0].strip().rpartition("\n")[2])
    if not any(home.root.glob("outbox/*.json")):
        return sent
    # The lock also keeps two processes from creating the SQLite store at once, which crashes.
    with FileLock(home.folder("locks") / "mlflow"):
        for path in sorted(home.root.glob("outbox/*.json")):
            record = Record(**read_json(path))
            try:
                run = client.send(client.connect(home), home, record, {})
            except Exception as error:  # MLflow passes on whatever its store or transport raises
                log.warning(
                    "MLflow did not take the run (%s). It waits in the home for the next run.",
                    type(error).__name__,
                )
                continue
            url = client.run_url(home, run.info.experiment_id, run.info.run_id)
            sent[record.identity] = {"run_id": run.info.run_id, "url": url, "tags": record.tags}
            path.unlink()
    return sent
