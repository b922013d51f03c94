"""Particles in potentials: domains, bases, flows and variational inference."""
