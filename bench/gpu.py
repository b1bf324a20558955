"""python -m bench.gpu: tests the Triton kernels on this machine's GPU, and then times them.

Needs only torch, Triton, NumPy, safetensors and pytest-benchmark. The tables go to docs/gpu.md, and
with the raw times to $OUT, by default out/.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import torch

from bench import report
from tests.folders import ROOT, SHARED

SECONDS = 8 * 60
_SECONDS_TO_FINISH = 45  # For the case that is running at the deadline, and the report.
_TESTS = [
    ["tests/gpu/test_kernels.py"],
    ["tests/gpu/test_device.py"],
    ["tests/ops", "-k", "not properties"],
    ["tests/ops", "tests/nn", "-k", "properties or layers or revin"],
    ["tests/models"],
]


def pytest(*arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment)


def main():
    deadline = time.time() + SECONDS - _SECONDS_TO_FINISH
    if not torch.cuda.is_available():
        sys.exit("there is no GPU; `make test` runs the kernels in Triton's interpreter")
    if not all(any(SHARED.glob(f"golden/{name}/*")) for name in ("timesnet", "moderntcn")):
        sys.exit(f"there are no golden files in {SHARED / 'golden'}; set TSFAST_SHARED")
    # Side by side, since most of their time is compilation on the CPU.
    runs = [pytest("-m", "triton", *selection) for selection in _TESTS]
    if sum(run.wait() != 0 for run in runs):
        sys.exit("the tests failed, so nothing was timed")
    out = Path(os.environ.get("OUT", ROOT / "out")).resolve()
    out.mkdir(exist_ok=True)
    options = "--benchmark-quiet", "--benchmark-json", out / "gpu.json", "-rs"
    failed = pytest("bench/bench_gpu.py", *options, TSFAST_BENCH_DEADLINE=str(deadline)).wait()
    report.main(out / "gpu.json", page := ROOT / "docs/gpu.md")
    print(Path(shutil.copy(page, out)).read_text())
    sys.exit(failed)


if __name__ == "__main__":
    main()
