"""Kernels as OpenCL C 1.2, written to be read."""
