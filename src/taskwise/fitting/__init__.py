"""The stages of `fit`: preparing data, choosing among candidates, training and calibrating."""
