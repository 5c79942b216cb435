"""The trained model, which predicts from raw files."""
