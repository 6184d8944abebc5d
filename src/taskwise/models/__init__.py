"""Whole models: the parts joined into a metalearner, blends of those, and their stored form."""
