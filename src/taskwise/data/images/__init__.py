"""Images: finding them, decoding them once, and augmenting them in batches."""
