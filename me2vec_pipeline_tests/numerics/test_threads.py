import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from me2vec_pipeline.numerics.threads import one_thread

HALFWAY = """
import sys, threading, time
from importlib import import_module
from scipy.special import logsumexp
from me2vec_pipeline.numerics import threads

threads.CORES.set(2)
assert "torch" not in sys.modules

def meanwhile():
    while "torch" not in sys.modules:
        time.sleep(0.001)
"""


@pytest.fixture
def slow_torch(tmp_path):
    """The real one takes seconds to import, and the race is then a matter of luck."""
    (tmp_path / "torch.py").write_text(
        "import time\ntime.sleep(0.3)\nclass Tensor: ...\n"
        "def get_num_threads(): return 1\ndef set_num_threads(threads): ...\n"
    )
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}


@pytest.mark.parametrize(
    "race",
    [
        "jobs = [lambda: import_module('torch'), lambda: meanwhile() or logsumexp([1.0, 2.0])]\n"
        "threads.side_by_side(lambda job: job(), jobs)",
        "threading.Thread(target=import_module, args=['torch']).start()\nmeanwhile()\n"
        "with threads.one_thread(): ...",
    ],
    ids=["side by side", "a thread of the caller's"],
)
def test_no_thread_meets_a_torch_that_another_is_importing(slow_torch, race):
    subprocess.run([sys.executable, "-c", HALFWAY + race], env=slow_torch, check=True)


@pytest.fixture
def two_threads():
    def elsewhere(change):  # a thread that changes the limits owns them for as long as it lives
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(change).result()

    limiter = elsewhere(lambda: threadpool_limits(2, "blas"))
    yield
    elsewhere(limiter.restore_original_limits)


def test_callers_that_overlap_each_get_one_thread_and_restore_the_limits(two_threads):
    def limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    entered, left, seen = threading.Event(), threading.Event(), []

    def second():
        with one_thread():
            entered.set()
            left.wait()
            seen.append(limits())

    other = threading.Thread(target=second)
    with one_thread():
        other.start()
        entered.wait(0.2)
    left.set()
    other.join()
    assert (seen, limits()) == ([{1}], {2})
