"""Rotation gates, circuit builders, and running circuits exactly or on primitives."""
