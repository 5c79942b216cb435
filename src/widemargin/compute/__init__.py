"""What compiled loops stand on: the jit decorator, rows, losses and threads."""
