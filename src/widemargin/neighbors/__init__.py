"""Learners that keep their rows: three indexes, nearest neighbours and kernel regression."""
