"""Explaining a model and its predictions, by asking it what-if questions. Any learner can be asked."""
