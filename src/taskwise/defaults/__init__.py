"""The settings that `fit` starts from for each kind of problem, and the papers' recipes."""
