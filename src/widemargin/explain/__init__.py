"""Explanations of predictions, in the user's own columns and words."""
