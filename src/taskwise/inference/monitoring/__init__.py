"""Comparing new rows with what a model knows: its columns, its classes, and the errors that it promised."""
