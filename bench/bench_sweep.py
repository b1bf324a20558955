"""Everything through each interface, at shapes drawn anew for each run, beside its fastest rival.

SWEEP_SEED repeats a run, and SWEEP_DRAWS is the number of shapes for each op or model.
"""

import logging
import os
import secrets
import zlib

import numpy as np
import pytest
import torch

from bench.sweep_subjects import SUBJECTS
from tests.support import on_instruction_set
from tsfast import native
from tsfast.benchmarking.timing import in_turn

SEED = int(os.environ.get("SWEEP_SEED") or secrets.randbits(32))
DRAWS = int(os.environ.get("SWEEP_DRAWS", 4))
SETS = [name for name in native.instruction_sets() if name != "baseline"] or ["baseline"]
_SLOW = {"estimator": 2, "command": 4}


@pytest.mark.parametrize(
    ("subject", "draw"),
    [(s, draw) for s in SUBJECTS for draw in range(-(-DRAWS // _SLOW.get(s.interface, 1)))],
    ids=lambda each: f"{each.interface.strip('`')}-{each.name}" if hasattr(each, "name") else each,
)
def test_shape(benchmark, tmp_path, caplog, request, subject, draw):
    caplog.set_level(logging.WARNING, "tsfast")
    request.addfinalizer(lambda: torch.set_num_threads(os.cpu_count()))
    own = [SEED, zlib.crc32(f"{subject.interface} {subject.name}".encode())]
    sizes = subject.draw(np.random.default_rng([*own, draw]))
    # Four draws in a row meet each pairing of the passes and the threads.
    turn = draw + int(np.random.default_rng(own).integers(8))
    backward, threads = subject.trains and turn % 2 == 1, (1, os.cpu_count())[turn // 2 % 2]
    instruction_set = SETS[(turn + turn // 2) % len(SETS)]
    about = {"interface": subject.interface, "name": subject.name, "sizes": sizes, "seed": SEED}
    about |= {"training": backward, "threads": threads, "instruction set": instruction_set}
    print(about)
    torch.set_num_threads(threads)

    def measure():
        calls = subject.calls(subject.name, sizes, backward, tmp_path)
        rest = 0.02 * (subject.interface == "runtime")  # The engines' threads stop spinning.
        for seconds in (0.1, 0.6):  # A close race is run again, for longer.
            rivals = in_turn(calls, seconds, rest)
            ours, rival = rivals.pop("tsfast"), min(rivals, key=rivals.get)
            if rivals[rival] > 1.1 * ours or ours > 600:
                break
        return {"ours": ours, "rival": rival, "ratio": rivals[rival] / ours}

    with on_instruction_set(instruction_set):
        benchmark.extra_info.update(about | benchmark.pedantic(measure), table="sweep")
