"""Blocks of rows, cached on disk or held by Dask workers."""
