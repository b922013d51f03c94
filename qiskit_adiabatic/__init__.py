"""Adiabatic quantum learning and thermal density matrices for Qiskit."""
