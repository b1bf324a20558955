"""The papers' evaluation protocols."""

from tsfast.evaluation.long_term import Scores, evaluate_long_term

__all__ = ["Scores", "evaluate_long_term"]
