"""The papers' protocols."""

from tsfast.evaluation.long_term import Scores, evaluate_long_term
from tsfast.evaluation.protocols import evaluate

__all__ = ["Scores", "evaluate", "evaluate_long_term"]
