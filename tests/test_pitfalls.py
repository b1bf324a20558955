import re

from tests.folders import ROOT, shared


def test_every_known_pitfall_has_a_test():
    """`pytest -m pitfall` runs them."""
    rows = re.findall(r"^\| (\d+) \|", shared("design/pitfalls.md").read_text(), re.MULTILINE)
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert set(re.findall(r"@pytest\.mark\.pitfall\((\d+)\)", tests)) == set(rows)
