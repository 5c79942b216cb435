"""What every learner shares: errors, certificates, labels and the driver."""
