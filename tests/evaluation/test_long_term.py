import numpy as np
import pytest
import torch

from tests.folders import shared
from tests.models.test_timesnet import from_golden
from tests.support import Golden
from tsfast.evaluation.long_term import as_published, score, split
from tsfast.models import DLinear
from tsfast.training import predictions


@pytest.fixture(scope="module")
def etth1():
    return split(as_published(shared("data/long_term/ETTh1.csv")), "ETTh1", 96, 96)


def test_the_last_value_scores_the_published_figures(etth1):
    assert [len(part) for part in etth1] == [8449, 2785, 2785]
    inputs, target = etth1[2].batch(np.arange(2785))
    scores = score([(torch.from_numpy(inputs["x"][:, -1:]), torch.from_numpy(target))])
    assert scores == pytest.approx((1.2944, 0.7132, 2785), abs=1e-4)


@pytest.mark.pitfall(19)
def test_every_window_is_scored_at_any_batch_size(etth1):
    model = DLinear(seq_len=96, pred_len=96)
    whole, in_parts = (score(predictions(model, etth1[2], size)) for size in (2785, 512))
    assert in_parts == pytest.approx((*whole[:2], 2785))


def test_the_authors_trained_model_scores_what_it_did_for_them(etth1):
    model = from_golden(Golden.load("timesnet/etth1_trained"), periods="batch")
    assert score(predictions(model, etth1[2], 32)) == pytest.approx((0.390, 0.412, 2785), abs=6e-4)
