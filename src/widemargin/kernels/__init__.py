"""Kernel functions, and operators that compute blocks of a kernel matrix."""
