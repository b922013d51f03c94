"""Imaginary-time paths: samplers, estimators, maximum likelihood and the lattice fit."""
