"""Full training runs by the authors' recipes."""

import os

import pytest
import torch

from tests.folders import shared
from tsfast.evaluation import evaluate_long_term


@pytest.mark.parametrize(("model", "most"), [("timesnet", 0.395), ("moderntcn", 0.380)])
def test_etth1(benchmark, model, most):
    torch.set_num_threads(os.cpu_count())
    path = shared("data/long_term/ETTh1.csv")
    scores = benchmark.pedantic(evaluate_long_term, (model, "ETTh1", path))
    benchmark.extra_info.update(table="accuracy", case=model, most=most, **scores._asdict())
