"""Numba kernels: arrays in, arrays out. Callers validate; nothing here does."""
