"""Acquisition rules, one in a file. Each yields the candidate rows to try or to label next, best first."""
