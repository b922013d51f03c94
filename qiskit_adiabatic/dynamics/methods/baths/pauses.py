"""Solve the master equation exactly while H is constant, however long that lasts.

In the eigenbasis, the dissipator mixes only entries of ρ that turn at the same frequency. It thus
falls into blocks, which are exponentiated one by one. Without degeneracy, the populations form one
block and each coherence another.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import expm

from ....linalg.degeneracy import tie
from ...equations.davies import Dissipator

_CHAINED_TIES = 4  # The dissipator may have joined frequencies that lie a few ties apart.
_DIGITS = 12  # to which two intervals must agree to share their exponentials


def blocks_of(energies: np.ndarray) -> list[np.ndarray]:
    """Return the entries of ``ρ.ravel()`` in each block, as one table of rows for each size."""
    frequencies = (energies[:, None] - energies).ravel()
    order = frequencies.argsort()
    distance = _CHAINED_TIES * tie(energies[0], energies[-1])
    firsts = np.flatnonzero(np.diff(frequencies[order], prepend=-np.inf) > distance)
    sizes = np.diff(firsts, append=len(order))
    return [order[firsts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


class Relaxation:
    """The exponential of one dissipator.

    Args:
        dissipator: The dissipator.
        blocks: What :func:`blocks_of` gives for its levels.
    """

    def __init__(self, dissipator: Dissipator, blocks: list[np.ndarray]) -> None:
        self._blocks = blocks
        self._generators = [np.empty((*table.shape, table.shape[1]), complex) for table in blocks]
        self._exponentials = lru_cache(1)(self._exponentiate)
        dim = len(dissipator.energies)
        # The blocks do not mix, so one application gives a column of every block.
        for column in range(blocks[-1].shape[1]):
            wide = [k for k, table in enumerate(blocks) if column < table.shape[1]]
            probe = np.zeros(dim**2, complex)
            for k in wide:
                probe[blocks[k][:, column]] = 1
            image = dissipator.on_any_matrix(probe.reshape(dim, dim)).ravel()
            for k in wide:
                self._generators[k][:, :, column] = image[blocks[k]]

    def _exponentiate(self, interval: float) -> list[np.ndarray]:
        return [expm(interval * generators) for generators in self._generators]

    def advance(self, rho: np.ndarray, interval: float) -> np.ndarray:
        """Return what the dissipator alone makes of a state in its eigenbasis, in this time."""
        exponentials = self._exponentials(float(f"{interval:.{_DIGITS}g}"))
        before = rho.ravel()
        after = np.empty(rho.size, complex)
        for table, matrices in zip(self._blocks, exponentials, strict=True):
            after[table] = (matrices @ before[table][:, :, None])[:, :, 0]
        rho = after.reshape(rho.shape)
        return rho / rho.trace().real  # Rounding would otherwise grow with the interval.
