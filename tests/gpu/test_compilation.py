import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.folders import ROOT
from tests.support import run_python

# What a block may use on sm_86 and sm_89. sm_80 and sm_90 have more.
SHARED_MEMORY = 99 * 1024


def compile_for(architecture):
    return subprocess.run(
        [sys.executable, "-m", "tests.gpu.compile_all", str(architecture)],
        # The machine code is never run, so it need not be optimised.
        env=os.environ
        | {"TRITON_INTERPRET": "0", "DISABLE_PTXAS_OPT": "1", "TRITON_DISABLE_LINE_INFO": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )


def test_every_launch_compiles_within_shared_memory_and_reads_nothing_on_the_host():
    pytest.importorskip("triton")
    sources = "".join(path.read_text() for path in (ROOT / "kernels").glob("*triton*.py"))
    launched = set(re.findall(r"\blaunch\(\s*(?:folded\.)?(\w+),", sources))
    with ThreadPoolExecutor() as pool:
        for result in pool.map(compile_for, (80, 90)):
            assert result.returncode == 0, result.stderr
            kernels = [line.split() for line in result.stdout.splitlines()]
            assert {name for name, _, _ in kernels} == launched
            assert max(int(shared) for _, shared, _ in kernels) <= SHARED_MEMORY
            on_matrix_units = {name for name, _, mma in kernels if mma == "True"}
            assert on_matrix_units >= {"convolve", "correlate", "_each_column"}


def test_the_cpu_never_imports_triton():
    result = run_python("""
import sys
sys.modules["triton"] = None
import torch, tsfast
tsfast.models.TimesNet()(torch.randn(2, 96, 7)).sum().backward()
""")
    assert result.returncode == 0, result.stderr
