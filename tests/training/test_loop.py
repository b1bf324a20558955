import numpy as np
import pytest
import torch
from torch import nn

from tsfast.training import Settings, train


class Level(nn.Module):
    def __init__(self):
        super().__init__()
        self.level = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.level.expand_as(x)


class Targets:
    def __init__(self, values):
        self.values, self.served = np.float32(values), []

    def __len__(self):
        return len(self.values)

    def batch(self, indices):
        self.served += indices.tolist()
        return {"x": self.values[indices]}, self.values[indices]


def test_the_rate_halves_from_the_third_epoch():
    assert [Settings(1.0).rate(epoch) for epoch in range(1, 5)] == [1, 1, 0.5, 0.25]


def test_an_epoch_sees_every_example_once_and_weighs_them_equally():
    training, validation = Targets([0] * 10), Targets([0, 0, 0, 0, 5])
    (epoch,) = train(Level(), training, validation, Settings(batch_size=2, max_epochs=1))
    assert sorted(training.served) == list(range(10)) != training.served
    assert epoch.validation_loss == pytest.approx(5)


def test_stops_early_and_keeps_the_best_weights():
    model, settings = Level(), Settings(0.1, max_epochs=50, patience=2, decay=1.0)
    history = train(model, Targets([100]), Targets([0.3]), settings)
    assert len(history) == 5  # Adam moves the level by 0.1 an epoch, so the third is best.
    assert model.level.item() == pytest.approx(0.3, abs=1e-3)
    assert not model.training


def test_a_loss_that_is_not_finite_stops_before_it_harms_the_model():
    model = Level()
    with pytest.raises(FloatingPointError, match="training loss became nan in epoch 1"):
        train(model, Targets([np.nan]), Targets([0]), Settings())
    assert model.level.item() == 0
