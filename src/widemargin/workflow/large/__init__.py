"""Training and predicting for data that outgrow memory, or one machine."""
