"""Gibbs states as circuits and tracks: ρ = U diag(p) U†.

``fit`` checks the input and picks a search. By default ``search`` grows U with ``growth`` from the
``moves`` that the operator's symmetries allow, and ``loading`` finds cheap circuits for p;
``hardware`` then picks among the designs. A fixed circuit, or the ``layers`` of a given depth, goes
to ``descent``.
"""
