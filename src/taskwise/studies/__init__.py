"""The papers' experiments. A study is a list of pieces of work, and a way to present their rows."""
