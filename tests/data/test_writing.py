import io

import pandas as pd
import pytest

from tsfast.data.atomic import replacing
from tsfast.data.writing import write_csv


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "f.csv").write_text("old")

    def write_half():
        with replacing(tmp_path / "f.csv") as path:
            path.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f.csv": "old"}


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_text_cannot_become_a_formula(dtype):
    frame = pd.DataFrame({"=A1": pd.Series(["@x", " +1", "a-b", None], dtype=dtype), 7: -1})
    write_csv(frame, text := io.StringIO())
    assert text.getvalue().splitlines() == ["'=A1,7", "'@x,-1", "' +1,-1", "a-b,-1", ",-1"]
