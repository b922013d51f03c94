"""Exact outputs of a circuit, and their gradients, for batches of parameter values.

``decompose`` reads a circuit as the ``steps`` that it takes. ``compiler`` and ``angles`` turn those
into the adjoint kernel's operations, and ``stepwise`` runs the few that the kernel cannot. Other
packages use only ``engine``, and ``decompose.rotations_of``.
"""
