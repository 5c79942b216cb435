"""Kernel machines, for classes and for quantities, over one SMO solver."""
