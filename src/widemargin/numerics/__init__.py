"""Compilation, threads, row storage, matrix products and losses."""
