"""Text as a kind of input."""
