"""The papers' protocols and measures."""

from tsfast.evaluation.dependencies import Dependencies, dependency_scores, synthetic_pair
from tsfast.evaluation.long_term import Scores, evaluate_long_term
from tsfast.evaluation.probabilistic import (
    coverage,
    nd,
    nrmse,
    paths_and_truth,
    plot_calibration,
    probabilistic_scores,
    rho_risk,
    weighted_quantile_loss,
)
from tsfast.evaluation.protocols import evaluate

__all__ = [
    "Dependencies",
    "Scores",
    "coverage",
    "dependency_scores",
    "evaluate",
    "evaluate_long_term",
    "nd",
    "nrmse",
    "paths_and_truth",
    "plot_calibration",
    "probabilistic_scores",
    "rho_risk",
    "synthetic_pair",
    "weighted_quantile_loss",
]
