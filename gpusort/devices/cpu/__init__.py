"""Threads that act as devices, with NumPy and Arrow for kernels."""
