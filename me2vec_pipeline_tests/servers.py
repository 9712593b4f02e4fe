"""MLflow's server, started as `me2vec ui` starts it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from me2vec_pipeline.tracking.client import SERVER_ENVIRONMENT, server_command
from me2vec_pipeline_tests.helpers import free_port, listening, wait_for


@contextmanager
def mlflow_server(home):
    port = free_port()
    server = subprocess.Popen(
        [sys.executable, "-m", *server_command(home, "127.0.0.1", port)],
        env=os.environ | SERVER_ENVIRONMENT,
        cwd=home.root,
        start_new_session=True,
    )
    try:
        wait_for(lambda: server.poll() is not None or listening(port))
        assert server.poll() is None, "MLflow's server stopped"
        yield f"http://127.0.0.1:{port}"
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
