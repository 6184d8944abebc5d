"""Explaining a model and its predictions, by changing its inputs or its support. Any learner will do."""
