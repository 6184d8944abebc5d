"""The rules for choosing which rows to try or to label next, one in a file."""
