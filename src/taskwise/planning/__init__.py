"""`forecast`: from a table of histories to the next periods, in one call."""
