"""Labelled series for the tests and benchmarks of classifiers. Imports no torch."""

import numpy as np

from tests.folders import shared

COMPLETE_UCR = [
    "Adiac",
    "ArrowHead",
    "ECG200",
    "GunPoint",
    "ItalyPowerDemand",
    "Rock",
    "SwedishLeaf",
]


def archive(name, part):
    """X and y of a UCR or UEA set. X is a list where the lengths differ."""
    (path,) = shared("data/classification").glob(f"*/{name}/{name}_{part}.*")
    if path.suffix == ".tsv":
        table = np.loadtxt(path)
        return table[:, 1:], table[:, 0].astype(int)
    from tsfast.data.reading.archives import parse_ts  # It needs pandas, which a GPU run may lack.

    samples, labels = parse_ts(path.read_text().splitlines())
    samples = [series.squeeze() for series in samples]
    equal = len({series.shape for series in samples}) == 1
    return np.stack(samples) if equal else samples, np.array(labels)


def noisy_waves(count, length=512, classes=5, seed=0):
    """A random walk under noise, with a faint wave whose frequency is the class."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    walk = 0.1 * random.normal(size=(count, length)).cumsum(1)
    wave = 0.5 * np.sin(2 * np.pi * np.arange(length) * (y[:, None] + 2) / length)
    return walk + wave + random.normal(size=(count, length)), y


def random_windows(count, length, seed=0):
    random = np.random.default_rng(seed)
    starts = random.integers(length, size=count)
    return np.stack([starts, random.integers(starts + 1, length + 1)], 1)
