"""What :mod:`~qiskit_adiabatic._kernels.level_tracks` does, with whole matrices in BLAS.

That is faster for a few samples on many levels, and for very long rotations. The symbols are
those of the kernel. Arrays are ``(models, samples, D, ...)`` here.
"""

import numpy as np
from scipy.linalg import hilbert

from ...systems.states import dagger
from .base import Report

# Measured on one core, for one sample unless said otherwise.
_EIGH_SECONDS = 4e-6, 1.5e-7, 1e-9  # the coefficients of 1, D² and D³
_ENTRY_SECONDS = 1e-9  # an entry of a matrix times one of a column
_CALL_SECONDS = 5e-6  # the NumPy calls for one term of a series, for the whole batch
_TYPICAL_TERMS = 14


def matrix_seconds(
    num_models: int, num_samples: int, dim: int, num_columns: int, radius: float, num_steps: int
) -> float:
    """Estimate the time of one rotation. It hardly depends on the radius."""
    size = num_models * num_samples
    diagonalising = size * np.dot(_EIGH_SECONDS, [1, dim**2, dim**3])
    if num_steps == 1:
        return diagonalising + _TYPICAL_TERMS * _CALL_SECONDS
    term = _CALL_SECONDS + size * (_EIGH_SECONDS[0] / 20 + _ENTRY_SECONDS * dim**2 * num_columns)
    return diagonalising / 4 + num_steps * _TYPICAL_TERMS * term


class MatrixTracks:
    """A batch of runs, with the arguments, attributes and methods of ``LevelTracks``."""

    def __init__(
        self,
        hamiltonian: np.ndarray,
        half_width: float,
        initial: np.ndarray,
        ground: np.ndarray,
        changes: np.ndarray,
        levels: np.ndarray,
        angles: np.ndarray,
        durations: np.ndarray,
        shares: np.ndarray,
        tolerance: float,
        report: Report,
    ) -> None:
        self._report = report
        self._changes, self._levels, self._shares = changes, levels, shares
        self._angles, self._durations, self._half_width = angles, durations, half_width
        self._accuracy = tolerance / (100 * len(shares) * max(angles.shape[1], 1))
        batch = np.ones((len(angles), angles.shape[2], 1, 1))
        states = batch * initial.T
        grounds = batch * ground.T
        hamiltonian = batch * hamiltonian
        for k in range(angles.shape[1]):
            change = changes[:, k, None]
            states = change @ states
            hamiltonian = change @ hamiltonian @ dagger(change)
            for share in shares:
                generator, radius = self._generator(k, share, hamiltonian)
                states = self._step(generator, radius, states)
                report(1 / len(shares))
            phases = self._phases(k)
            states = phases * states
            grounds = phases * (change @ grounds)
            hamiltonian = phases * hamiltonian * dagger(phases)
        self._hamiltonian = hamiltonian
        self.states = _samples_last(states)
        self.grounds = _samples_last(grounds)

    def _phases(self, k: int) -> np.ndarray:
        return np.exp(-0.5j * self._angles[:, k, :, None, None] * self._levels[:, k, None, :, None])

    def _generator(self, k: int, share: float, hamiltonian: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a step's K, and a bound on its eigenvalues."""
        times = self._durations[:, k, :, None, None] / len(self._shares)
        turning = share / 2 * self._angles[:, k, :, None] * self._levels[:, k, None]
        generator = times * hamiltonian
        diagonal = np.arange(generator.shape[-1])
        generator[..., diagonal, diagonal] -= turning
        return generator, times.max() * self._half_width + abs(turning).max()

    def _terms(self, generator: np.ndarray, radius: float, columns: np.ndarray) -> np.ndarray:
        """Return Taylor's terms of ``exp(-i generator) columns``, along a new last axis."""
        terms, size = [columns], 1.0
        while size > self._accuracy:
            size *= radius / len(terms)
            terms.append(generator @ terms[-1] * (-1j / len(terms)))
        return np.stack(terms, axis=-1)

    def _step(self, generator: np.ndarray, radius: float, states: np.ndarray) -> np.ndarray:
        """Apply one of a ramp's many short steps as a series, or a whole rotation at once."""
        if len(self._shares) > 1:
            return self._terms(generator, radius, states).sum(axis=-1)
        values, vectors = np.linalg.eigh(generator)
        return vectors @ (np.exp(-1j * values)[..., None] * (dagger(vectors) @ states))

    def _undo_step(
        self, generator: np.ndarray, radius: float, pair: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take states and costates, side by side, back. Return them, and the mean of ``ψ λ†``."""
        if len(self._shares) > 1:
            terms = self._terms(-generator, radius, pair)
            states, costates = np.split(terms, 2, axis=-2)
            rows = (*pair.shape[:-1], -1)
            weighted = states @ hilbert(terms.shape[-1])  # the integrals of the powers' products
            return terms.sum(axis=-1), weighted.reshape(rows) @ dagger(costates.reshape(rows))
        values, vectors = np.linalg.eigh(generator)
        pair = dagger(vectors) @ pair
        states, costates = np.split(pair, 2, axis=-1)
        mean = states @ dagger(costates) * _mean_phase(values[..., None, :] - values[..., None])
        return vectors @ (np.exp(1j * values)[..., None] * pair), vectors @ mean @ dagger(vectors)

    def retrace(
        self, costates: np.ndarray, torques: np.ndarray, wants_axes: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a loss's slopes by the angles, the durations and each axis in its eigenbasis."""
        pair = _samples_last(np.concatenate([self.states, costates], axis=1))
        torque = np.moveaxis(torques, -1, 1)
        hamiltonian = self._hamiltonian
        by_angles, by_durations = np.zeros((2, *self._angles.shape))
        by_axes = np.zeros(self._changes.shape, complex)
        for k in reversed(range(self._angles.shape[1])):
            back = self._phases(k).conj()
            pair = back * pair
            hamiltonian, torque = (back * matrix * dagger(back) for matrix in (hamiltonian, torque))
            plain, weighted = np.zeros((2, *torque.shape), complex)
            for share in self._shares[::-1]:
                pair, outer = self._undo_step(*self._generator(k, share, hamiltonian), pair)
                plain += outer
                weighted += share * outer
                self._report(1 / len(self._shares))
            weighted = -1j * (weighted - dagger(weighted))
            traces = np.einsum("snij,snji->sn", hamiltonian, plain)
            by_durations[:, k] = 2 * traces.imag / len(self._shares)

            levels, angles = self._levels[:, k, None], self._angles[:, k, :, None, None]
            diagonal = (torque - weighted).diagonal(axis1=2, axis2=3).real
            by_angles[:, k] = (levels * diagonal).sum(axis=-1) / 2
            phases = angles / 2 * (levels[..., None] - levels[..., None, :])
            if wants_axes:
                by_axes[:, k] = (angles / 2 * (_mean_phase(phases) * torque - weighted)).sum(axis=1)
            torque = torque - 1j * phases * weighted
            if k:
                change = self._changes[:, k, None]
                pair = dagger(change) @ pair
                hamiltonian, torque = (dagger(change) @ m @ change for m in (hamiltonian, torque))
        return by_angles, by_durations, by_axes


def _samples_last(array: np.ndarray) -> np.ndarray:
    """Exchange ``(models, samples, D, columns)`` and ``(models, columns, D, samples)``."""
    return array.transpose(0, 3, 2, 1)


def _mean_phase(phases: np.ndarray) -> np.ndarray:
    """Return the mean of ``exp(-i u phases)`` over u from 0 to 1."""
    return np.exp(-0.5j * phases) * np.sinc(phases / (2 * np.pi))
