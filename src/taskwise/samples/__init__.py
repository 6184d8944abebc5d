"""The small sample files that `taskwise example` writes, and that the manual's pages use."""
