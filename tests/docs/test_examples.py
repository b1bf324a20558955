"""Runs every example of the README and the docs, page by page, with training cut to two steps."""

import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from tests.cli.test_commands import run
from tests.docs import stage
from tests.folders import ROOT
from tsfast import models
from tsfast.training import Settings

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def examples(text):
    """The code blocks, and the commands in a table's first column, but for measured tables."""
    text = re.sub(r"<!-- generated.*?<!-- end -->", "", text, flags=re.DOTALL)
    pattern = r"^```(python|sh)\n(.*?)^```|^\| `((?:tsfast|make) [^`]*)`"
    for kind, block, command in re.findall(pattern, text, re.DOTALL | re.MULTILINE):
        yield from (
            [("python", block)]
            if kind == "python"
            else (("sh", line) for line in (block or command).splitlines())
        )


def run_command(line):
    match shlex.split(line, comments=True):
        case ["tsfast", *arguments]:
            result = run(*arguments)
            assert result.exit_code == 0, f"{line}\n{result.output}"
        case ["torchrun", *arguments]:
            command = [sys.executable, "-m", "torch.distributed.run", "--standalone", *arguments]
            subprocess.run(
                [*command, "--max-epochs", "1", "--batch-size", "4"],
                check=True,
                capture_output=True,
            )
        case ["make", *arguments]:  # These take minutes to hours, and one of them is this run.
            subprocess.run(
                ["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True
            )
        case ["pip", "install", *arguments]:  # `make test-install` installs for real.
            (project,) = (each for each in arguments if each.startswith("."))
            assert set(re.findall(r"\w+", project)) <= EXTRAS.keys()
        case [_, "python", "-m", "bench.gpu"]:
            command = "env", "CUDA_VISIBLE_DEVICES=", sys.executable, "-m", "bench.gpu"
            assert (
                b"there is no GPU" in subprocess.run(command, cwd=ROOT, capture_output=True).stderr
            )
        case _:
            pytest.fail(f"no test runs {line!r}")


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models.registry, "_MODELS", dict(models.registry._MODELS))
    shortened = {"max_epochs": 1, "steps_per_epoch": 2}
    monkeypatch.setattr(Settings, "__post_init__", lambda self: vars(self).update(shortened))
    found = list(examples(PAGES[page].read_text()))
    stage.write_files("".join(code for _, code in found))
    names = stage.variables(page)
    for kind, code in found:
        if kind == "sh":
            run_command(code)
        elif code.startswith(">>> "):
            statement, message = code.removeprefix(">>> ").splitlines()
            exec(statement, names)
            assert message in caplog.messages
        else:
            exec(compile(code, f"an example of {page}", "exec"), names)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]
