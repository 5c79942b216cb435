"""An additive model as one SQL query."""
