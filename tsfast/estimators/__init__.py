"""Estimators with scikit-learn's contract, which take users' own data."""
