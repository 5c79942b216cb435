"""Cross-validation: the fold splitter, the tuner and its grids."""
