"""Kernel SVMs for classification and regression, over one SMO solver."""
