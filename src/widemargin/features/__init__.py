"""Features made from tables and text."""
