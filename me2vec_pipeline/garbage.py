"""Python's garbage collector, in the processes that are ours alone."""

import atexit
import gc


def collect_rarely() -> None:
    """The libraries' imports create millions of objects that never become garbage, and scanning
    them, at start-up and at exit, would take a quarter of a short run."""
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
