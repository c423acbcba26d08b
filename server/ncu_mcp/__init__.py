"""Explain slow CUDA kernels from Nsight Compute reports."""

__version__ = "0.2.0"
