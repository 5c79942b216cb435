"""What every learner shares: errors, certificates, labels and the training loop."""
