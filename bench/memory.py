"""Peak memory, measured in a process of its own. Linux only."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_growth(run):
    """How many megabytes `run` raises the resident set by, at most."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = resident_megabytes("VmRSS")
    run()
    return resident_megabytes("VmHWM") - before


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
