"""Adapting a run to new tasks, and the model that results: predicting, saving and exporting."""
