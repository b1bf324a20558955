"""Numba kernels, one file per op. Installed as `tsfast.kernels`."""
