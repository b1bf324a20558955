"""Estimators for series that are observed at any times."""
