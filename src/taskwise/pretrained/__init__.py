"""Models that others have trained: fetching them from a hub, and running sentence models."""
