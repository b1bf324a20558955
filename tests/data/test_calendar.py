import numpy as np
import pandas as pd

from tests.support import Golden
from tsfast.data.calendar import calendar_features


def test_calendar_features_match_the_authors():
    golden = Golden.load("protocol/time_features")
    times = pd.DatetimeIndex(
        [pd.Timestamp(*r) for r in golden.tensors["input.ymdhms"].int().tolist()]
    )
    for i, freq in enumerate(golden.json("config")["freq"]):
        np.testing.assert_allclose(
            calendar_features(times.values, freq), golden.tensors[f"output.{i}"], atol=1e-6
        )
