"""DeepAR's likelihoods, as every back end knows them."""

from typing import NamedTuple

COUNTS = "negative-binomial"
OUTPUTS = {"gaussian": 2, "student-t": 3, COUNTS: 2}
"""How many parameters each has, in the order of the C++ enumeration."""


class Floors(NamedTuple):
    """What keeps each parameter positive, and so the likelihood finite."""

    deviation: float = 1e-3
    mean: float = 1e-6
    shape: float = 1e-9


FLOORS = Floors()


def number_of(likelihood: str) -> int:
    if likelihood not in OUTPUTS:
        raise ValueError(f"likelihood must be one of {', '.join(OUTPUTS)}, not {likelihood!r}")
    return list(OUTPUTS).index(likelihood)
