"""Delimited text: commas, semicolons, tabs, pipes or spaces."""
