"""The command line: a thin layer over the Python API.

Each command imports what it needs when it runs, so that ``--help`` starts without NumPy and
``predict`` without scikit-learn.
"""
