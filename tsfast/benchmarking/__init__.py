"""Timing any op or model on each back end, beside its plain layers."""

from tsfast.benchmarking.cases import Case, build, names, usual_sizes
from tsfast.benchmarking.comparison import Comparison, compare

__all__ = ["Case", "Comparison", "build", "compare", "names", "usual_sizes"]
