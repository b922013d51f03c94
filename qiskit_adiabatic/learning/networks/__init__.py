"""Circuits and evolutions as qiskit-machine-learning networks."""
