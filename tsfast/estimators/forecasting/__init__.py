"""The Forecaster and its parts."""
