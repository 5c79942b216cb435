"""Nearest-neighbour search (brute force, kd-tree, LSH), k-NN prediction and kernel regression."""
