"""The part of an exported graph that works on strings, which PyTorch cannot trace."""
