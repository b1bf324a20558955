"""What a fresh process pays before it is up to speed, and how cost grows with the work."""

import subprocess
import sys
from statistics import median

import pytest

from bench.report import figure
from tests.folders import ROOT
from tsfast import benchmarking
from tsfast.benchmarking.comparison import runner
from tsfast.benchmarking.timing import in_turn

_FOREST = "import numpy as np; x = np.random.rand(50, 150); own = tsfast.TimeSeriesForest()"
_TABLE = "import numpy as np; own = tsfast.Forecaster(max_epochs=1, batch_size=4)"
STARTS = {
    "`import tsfast`": ("pass", "pass"),
    "`import torch`, for comparison": ("import torch", "pass"),
    **{
        f"{name}, batch 32": (
            f"import torch; own = tsfast.models.{name}().eval()\n"
            "x = torch.randn(32, own.seq_len, 7)",
            "with torch.no_grad(): own(x)",
        )
        for name in ("TimesNet", "ModernTCN")
    },
    "`TimeSeriesForest.fit`, 50 x 150": (_FOREST, "own.fit(x, x[:, 0] > 0.5)"),
    "`Forecaster.fit`, one small epoch": (_TABLE, "own.fit(np.random.rand(500))"),
}
_SCRIPT = """
import time
clock = [time.perf_counter()]
import tsfast
for code in ({0!r}, {1!r}, {1!r}):
    exec(code)
    clock.append(time.perf_counter())
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(*(1e3 * (b - a) for a, b in zip(clock, clock[1:])), int(peak) / 1024)
"""


@pytest.mark.parametrize("name", STARTS)
def test_start(tabulate, name):
    def once():
        command = [sys.executable, "-c", _SCRIPT.format(*STARTS[name])]
        return map(
            float, subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL).split()
        )

    def row():
        imports, first, second, peak = map(median, zip(*(once() for _ in range(3)), strict=True))
        calls = {} if STARTS[name][1] == "pass" else {"First call, ms": first, "Second, ms": second}
        cells = {"Imports and set-up, ms": imports, "Peak memory, MB": peak} | calls
        return {"In a fresh process": name} | {key: figure(value) for key, value in cells.items()}

    tabulate("start", row)


GROWING = {
    "timesnet": ("batch", "seq_len", "enc_in"),
    "moderntcn": ("batch", "seq_len"),
    "deepar": ("batch", "seq_len"),
    "times_block": ("batch", "length", "d_ff"),
    "depthwise_conv1d": ("batch", "length", "channels"),
    "select_periods": ("batch", "length", "channels"),
    "window_features": ("batch", "length", "windows"),
}


@pytest.mark.parametrize("name", GROWING)
def test_growth(tabulate, name):
    def row():
        usual = benchmarking.usual_sizes(name)
        cases = {axis: benchmarking.build(name, {axis: 10 * usual[axis]}) for axis in GROWING[name]}
        cases[None], cells = benchmarking.build(name), {"Time at ten times one size": f"`{name}`"}
        for title, backward in (("Inference", False), ("Training", True)):
            for case in cases.values():
                case.module.train(backward)
            times = in_turn({k: runner(case, "auto", backward) for k, case in cases.items()}, 0.15)
            cells[title] = ", ".join(f"{k} {times[k] / times[None]:.1f}x" for k in GROWING[name])
        return cells

    tabulate("growth", row)
