"""Users' data: read as a `Collection`, split by whole classes or tasks, and encoded into a `Pool`."""
