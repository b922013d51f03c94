"""The instantaneous levels and gaps of a system."""
