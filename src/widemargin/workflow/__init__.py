"""From a file to a decision: train, tune, calibrate, predict and evaluate."""
