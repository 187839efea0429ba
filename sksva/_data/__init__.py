"""Rows of data: scaling them, splitting them and serving them in batches."""
