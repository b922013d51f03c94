"""Thermal states of qubit systems."""
