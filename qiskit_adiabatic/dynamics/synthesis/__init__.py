"""Finite-time runs as circuits."""
