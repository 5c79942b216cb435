"""`train` and `learn`: from a raw file to a trained model."""
