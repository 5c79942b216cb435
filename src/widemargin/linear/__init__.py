"""Regularised linear models: the problem, its solvers and the fitted model."""
