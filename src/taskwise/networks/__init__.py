"""Tools for any `nn.Module`: copying it, trying it out, and calling it with per-task weights."""
