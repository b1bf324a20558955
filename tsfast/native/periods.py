"""The rules by which every back end chooses and mixes periods."""

NOISE_FLOOR = 1e-5
"""Amplitudes under this share of a sample's peak are rounding noise, and count as zero."""

NEGLIGIBLE = 2.0**-24
"""A period with less weight is skipped: the error is under float32's rounding of that branch."""

LONGEST_MATRIX_DFT = 1024
"""The matrix DFT beats an FFT library on short series; its cost is quadratic."""
