"""Several numeric targets at once: a model for each, and a coupling by which they inform each other."""
