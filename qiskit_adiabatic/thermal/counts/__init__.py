"""Quantum maximum likelihood from the counts of measurements in Pauli bases.

``circuits`` makes the circuits and ``measurements`` holds their counts. ``likelihood`` compares a
density matrix with them, and ``gibbs`` and ``low_rank`` are the two families that ``fit`` searches.
"""
