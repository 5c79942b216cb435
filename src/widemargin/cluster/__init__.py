"""The linear problem over blocks of rows, on disk or on Dask workers."""
