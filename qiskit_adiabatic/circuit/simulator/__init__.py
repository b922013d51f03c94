"""Exact expectations of a circuit, and their gradients, for batches of parameter values."""
