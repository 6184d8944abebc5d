"""Inputs that are numbers already: arrays, `.npz` files and PyTorch data sets."""
