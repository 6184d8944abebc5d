"""The papers' experiments. A study lists its pieces of work, and turns their results into findings."""
