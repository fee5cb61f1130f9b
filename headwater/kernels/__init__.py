"""Numba kernels: loops over bytes that hold no lock and allocate nothing."""
