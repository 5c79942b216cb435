"""How far new rows, and their scores, have moved from those of training."""
