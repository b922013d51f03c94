"""What :func:`~qiskit_adiabatic.protective_measurement` returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.quantum_info import DensityMatrix, Statevector
from scipy import fft

from ... import _checks
from ...algebra.operators import read_only
from ..systems.states import check_stored, dagger

_FFT_ENTRIES = 2**20  # transformed at once
# The grid of momenta is cut where amplitudes are 1e-7, so rarer outcomes than this are noise. The
# state is quadratic in a closed run's amplitudes, but only linear in an open run's blocks.
_RAREST_CLOSED, _RAREST_OPEN = 1e-10, 1e-5


@dataclass(frozen=True, eq=False)
class JointState:
    """System and pointer after the coupling, as a Fourier series in the pointer's position.

    Attributes:
        terms: ``(samples, momenta, D, columns)``. For a closed run, the system's columns at each
            momentum. For an open one, the sums of ``⟨p|ρ|q⟩`` over each ``p - q ≥ 0``.
        momenta: The even grid of momenta.
        centre: The position at which the terms add up with no phases.
        is_open: Whether there were jump operators.
        is_pure: Whether the system started in a state vector.
        dims: The sizes of the system's parts, if its first state named them.
    """

    terms: np.ndarray
    momenta: np.ndarray
    centre: float
    is_open: bool
    is_pure: bool
    dims: tuple[int, ...] | None

    @property
    def period(self) -> float:
        """The length of the range of positions."""
        return 2 * np.pi / (self.momenta[1] - self.momenta[0])

    def positions(self, num_points: int) -> np.ndarray:
        """Return an even grid over the range of positions."""
        return self.centre + self.period / num_points * (np.arange(num_points) - num_points // 2)

    def density(self, num_points: int) -> np.ndarray:
        """Return each sample's probability density at :meth:`positions`."""
        num_samples, num_momenta, dim, num_columns = self.terms.shape
        # The density is a Fourier series whose term k is the sum of Tr ⟨p|ρ|q⟩ over p - q = k.
        if self.is_open:
            series = self.terms.trace(axis1=2, axis2=3)
        else:
            length = fft.next_fast_len(2 * num_momenta)
            power = np.zeros((num_samples, length))
            stride = 1 + _FFT_ENTRIES // (num_samples * length * num_columns)
            for first in range(0, dim, stride):
                waves = fft.fft(self.terms[:, :, first : first + stride], length, axis=1)
                power += (waves.real**2 + waves.imag**2).sum(axis=(2, 3))
            series = fft.ifft(power, axis=1)[:, :num_momenta]
        density = fft.irfft(series, num_points, axis=1, norm="forward") / self.period
        return fft.fftshift(density, axes=1).clip(0)

    def system(self) -> np.ndarray:
        """Return each sample's density matrix, with the pointer traced out."""
        num_samples, _, dim, _ = self.terms.shape
        if self.is_open:
            return (self.terms[:, 0] + dagger(self.terms[:, 0])) / 2
        check_stored(num_samples * dim**2, "Split the batch.")
        columns = self.terms.swapaxes(1, 2).reshape(num_samples, dim, -1)
        return columns @ dagger(columns)

    def given(self, positions: np.ndarray) -> np.ndarray:
        """Return each sample's state once its pointer has been found at its position."""
        offsets = positions - self.centre
        momenta = self.momenta - self.momenta[0] if self.is_open else self.momenta
        sums = np.einsum("np,npij->nij", np.exp(1j * np.outer(offsets, momenta)), self.terms)
        if self.is_open:
            states = sums + dagger(sums) - self.system()
            weights = states.trace(axis1=1, axis2=2).real
        else:
            states = sums[..., 0] if self.is_pure else sums @ dagger(sums)
            weights = (abs(sums) ** 2).sum(axis=(1, 2))
        rarest = len(momenta) * (_RAREST_OPEN if self.is_open else _RAREST_CLOSED)
        is_possible = (abs(offsets) < self.period / 2) & (weights > rarest)
        if not is_possible.all():
            raise ValueError(
                f"The pointer is all but never found at {positions[~is_possible][0]:g}, so no "
                "state follows from that. Take the position from sample()."
            )
        return states / (np.sqrt(weights)[:, None] if states.ndim == 2 else weights[:, None, None])


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """Pointer and system after a protective measurement.

    In a batch, samples run along the first axis of every quantity but ``positions``.

    Attributes:
        positions: An even grid of pointer positions, in the units of the observable.
        density: The probability density of the pointer on that grid.
        disturbance: The probability that the system ends outside its ground space.

    >>> from qiskit_adiabatic import protective_measurement
    >>> reading = protective_measurement("-X", "Z", duration=0.001, pointer_width=0.1)
    >>> round(reading.std, 3), reading.state_at(1.0).probabilities().round(3)
    (1.005, array([1., 0.]))
    """

    positions: np.ndarray
    density: np.ndarray
    disturbance: Any
    _joint: JointState

    def __post_init__(self) -> None:
        for array in self.positions, self.density, np.asarray(self.disturbance):
            read_only(array)

    @property
    def _is_batch(self) -> bool:
        return self.density.ndim == 2

    @property
    def mean(self) -> Any:
        """The mean position of the pointer, which tends to the expectation value."""
        means = self.density @ self.positions / self.density.sum(axis=-1)
        return means if self._is_batch else float(means)

    @property
    def std(self) -> Any:
        """The standard deviation of a single reading."""
        squares = (self.positions - np.expand_dims(self.mean, -1)) ** 2
        deviations = np.sqrt(np.average(squares, axis=-1, weights=self.density))
        return deviations if self._is_batch else float(deviations)

    @property
    def final_state(self) -> Any:
        """The system's ``DensityMatrix`` after the reading, averaged over its outcomes."""
        return self._as_state(self._joint.system())

    def state_at(self, position: ArrayLike) -> Any:
        """Return the system's state ``⟨x|ρ|x⟩ / Tr ⟨x|ρ|x⟩`` once the pointer has been read as x.

        Args:
            position: The outcome x, such as one from :meth:`sample`. A batch takes one for each
                sample, or one for all.

        Returns:
            A ``Statevector``, or a ``DensityMatrix`` after a mixed start or jump operators. For a
            batch, an array of them.

        Raises:
            ValueError: If that outcome has no probability to speak of.
        """
        positions, num_samples = _checks.real_array(position, "position"), len(self._joint.terms)
        if positions.size not in (1, num_samples):
            raise ValueError(
                f"position must be one number for each reading, got shape {positions.shape}."
            )
        return self._as_state(self._joint.given(np.broadcast_to(positions.ravel(), num_samples)))

    def _as_state(self, states: np.ndarray) -> Any:
        if self._is_batch:
            return states
        kind = Statevector if states.ndim == 2 else DensityMatrix
        return kind(states[0], dims=self._joint.dims)

    def sample(
        self, shots: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> np.ndarray:
        """Draw the outcomes of independent readings.

        Args:
            shots: How many, for each sample.
            seed: Makes them reproducible.

        Returns:
            Pointer positions, of shape ``(shots,)`` or ``(samples, shots)``.
        """
        shape = (*self.density.shape[:-1], _checks.integer(shots, "shots"))
        check_stored(math.prod(shape), "Lower shots.")
        quantiles = np.random.default_rng(seed).random(shape).reshape(-1, shape[-1])
        upper_edges = self.positions + (self.positions[1] - self.positions[0]) / 2
        totals = np.atleast_2d(self.density).cumsum(axis=1)
        rows = [
            np.interp(own * total[-1], total, upper_edges)
            for own, total in zip(quantiles, totals, strict=True)
        ]
        return np.reshape(rows, shape)

    def __repr__(self) -> str:
        if self._is_batch:
            worst = self.disturbance.max()
            return f"Reading(batch={len(self.density)}, max_disturbance={worst:.2g})"
        return (
            f"Reading(mean={self.mean:.4f}, std={self.std:.4f}, disturbance={self.disturbance:.2g})"
        )
