"""Handling any `nn.Module` as it is: copying it, trying it out, and calling it with each task's weights."""
