"""Encoders that turn tables and text into feature matrices."""
