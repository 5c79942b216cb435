"""Races between widemargin and its peers. Run them with ``python -m benchmarks``."""
