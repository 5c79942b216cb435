"""Explanations of predictions and of whole models, in terms of the input columns."""
