"""Measurements behind the documentation's figures. Run ``python -m benchmarks``."""
