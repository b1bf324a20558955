import json

import pytest
import torch

from tests.cli.test_commands import run
from tsfast import benchmarking, ops
from tsfast.benchmarking import comparison
from tsfast.native.backends import CPU_DEFAULT, requested_backend


@pytest.fixture(autouse=True)
def _a_known_peak(monkeypatch):
    monkeypatch.setattr(comparison, "peak_arithmetic", lambda device: 1e9)


@pytest.mark.parametrize("name", [name for name in benchmarking.names() if name != "time_llm"])
def test_every_case_builds_and_agrees(name):
    case = benchmarking.build(name, {"batch": 1})
    assert comparison.disagreements(case, ["auto"], backward=True) == {}


def test_the_command_prints_and_writes_the_same_figures(tmp_path):
    sizes = "--set", "batch=3", "--set", "length=20", "--set", "channels=5", "--set", "size=7"
    files = "--output", tmp_path / "times.json", "--plot", tmp_path / "times.png"
    result = run(
        "bench", "depthwise_conv1d", *sizes, "--seconds", 0, "--backends", "auto,torch", *files
    )
    found = json.loads((tmp_path / "times.json").read_text())
    assert [row["backend"] for row in found["results"]] == ["auto", "torch", "reference"]
    ours, _, plain = found["results"]
    assert ours["speed_up"] == plain["ms"] / ours["ms"]
    assert ours["share_of_peak"] == found["least_ms"] / ours["ms"]
    assert found["least_ms"] >= 2 * 3 * 20 * 5 * 7 / 1e6
    assert f"{ours['ms']:.3f}" in result.stdout
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")


def test_a_back_end_that_disagrees_gets_no_time(monkeypatch):
    right = ops.fold
    monkeypatch.setattr(ops, "fold", lambda *a: right(*a) + (requested_backend() == CPU_DEFAULT))
    result = run(
        "bench", "fold", "--seconds", 0, "--backward", "--backends", f"{CPU_DEFAULT},torch"
    )
    assert result.exit_code == 1
    assert [line.split()[0] for line in result.stdout.splitlines() if "not timed" in line] == [
        CPU_DEFAULT
    ]


def test_timing_leaves_the_generator_alone():
    state = torch.get_rng_state()
    benchmarking.compare("fold", {"batch": 1}, backends=["auto"], seconds=0)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["timesnot"], "unknown op or model 'timesnot'"),
        (["fold", "--set", "size=3"], "fold has no size; it has batch, length"),
        (["fold", "--set", "batch=0"], "batch must be a positive integer"),
        (["fold", "--set", f"batch={10**12}"], "this machine has"),
        (["timesnet", "--set", "d_model=64", "--set", "d_ff=9999999"], "choose a smaller model"),
        (["fold", "--backends", "fast"], "unknown back end"),
        ([], "times_block: batch=32 length=192"),
    ],
)
def test_messages(arguments, message):
    assert message in run("bench", *arguments).output
