"""Choosing what to try or to label next: search spaces, requirements, surrogates and acquisition rules."""
