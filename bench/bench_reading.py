"""`tsfast.read` beside `pandas.read_csv` with every option given, on clean files."""

import pytest

from bench.memory import in_fresh_process
from bench.reading_cases import cost, write_table

CASES = [("wide", 500), ("long", 500), ("wide", 5)]
_TURNS = 5


@pytest.mark.parametrize(("shape", "megabytes"), CASES)
def test_read(tabulate, tmp_path, shape, megabytes):
    write_table(path := tmp_path / "table.csv", shape, megabytes)

    def row():
        runs = [
            [in_fresh_process(cost, who, path) for who in ("pandas", "tsfast")]
            for _ in range(_TURNS)
        ]
        (their_time, their_size, rows), (time, size, our_rows) = (
            min(own) for own in zip(*runs, strict=True)
        )
        assert our_rows == rows
        return {
            "File": f"{shape}, {path.stat().st_size / 1e6:.0f} MB",
            "pandas, s": f"{their_time:.2f}",
            "tsfast, s": f"{time:.2f} ({time / their_time:.2f}x)",
            "pandas, MB": f"{their_size:,.0f}",
            "tsfast, MB": f"{size:,.0f} ({size / their_size:.2f}x)",
        }

    tabulate("reading", row)
    path.unlink()
