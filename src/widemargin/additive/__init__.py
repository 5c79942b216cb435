"""The additive model of a table: a curve for each column, and two-way tables for a few pairs."""
