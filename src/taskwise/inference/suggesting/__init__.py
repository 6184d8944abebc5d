"""Choosing which candidates to try or to label next. Each rule is a file, and `choosing` applies them."""
