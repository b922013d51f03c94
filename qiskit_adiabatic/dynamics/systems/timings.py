"""How fast a track is followed."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from ... import _checks
from ..._cached import cached_property
from .durations import constant_speed, resonant, smooth_ramp
from .parameters import Expressions, as_assignment
from .profile import Profile, Shape, as_profile
from .track import Track


class Timing(ABC):
    """A rule that gives each rotation of a track its time. Subclass it for a rule of your own.

    A subclass defines :meth:`durations`. Its rotations run at constant speed.

    Attributes:
        counterdiabatic: Whether the field ``θ'(t) M / 2`` is added, which cancels all transitions.

    >>> class OneSecondEach(Timing):
    ...     def durations(self, track):
    ...         return np.ones_like(track.angles)
    >>> OneSecondEach().durations(Track(None, [("Y", 0.3), ("X", 2.0)]))
    array([1., 1.])
    """

    counterdiabatic: ClassVar[bool] = False

    @abstractmethod
    def durations(self, track: Track) -> np.ndarray:
        """Say how long each rotation takes.

        Args:
            track: A track or a batch.

        Returns:
            The times, in the shape of ``track.angles``.
        """

    @property
    def profile(self) -> Profile:
        """The speed during a rotation, as a function of the elapsed fraction of its time."""
        return as_profile("constant", "shape")

    @property
    def setting(self) -> Expressions | None:
        """The rule's one number, such as g, if it has parameters or differs between samples."""
        return None

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The free parameters, in Qiskit's order."""
        return () if self.setting is None else self.setting.parameters

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """``(samples,)`` if each sample has its own setting, and otherwise ``()``."""
        return () if self.setting is None else self.setting.shape

    def assign_parameters(self, values: Any) -> Self:
        """Return a timing with values for some or all of the parameters.

        Args:
            values: As for :meth:`Track.assign_parameters`. Arrays give each sample its own value.

        Returns:
            A new timing.

        Raises:
            ValueError: If a parameter is unknown, or the value is out of range.

        >>> g = Parameter("g")
        >>> ConstantSpeed(2 * g).assign_parameters({g: 10})
        ConstantSpeed(g=20.0)
        """
        assignment = as_assignment(self.parameters, values)
        return self if self.setting is None else self._with(self.setting.assign(assignment))

    def pick(self, samples: Any) -> Self:
        """Return the timing of some samples of a batch.

        Args:
            samples: An index, a slice or a mask.

        Returns:
            A timing with their settings; this one, if all samples share it.
        """
        if self.setting is None or not self.setting.shape:
            return self
        return self._with(self.setting[samples])

    def with_setting(self, numbers: np.ndarray) -> Self:
        """Return the same rule with other values for its one number, such as g.

        Args:
            numbers: One for each sample.

        Returns:
            A new timing.
        """
        return self._with(_one_for_each_sample(numbers, "setting"))

    def _check(self, value: Any) -> None:
        """Raise if the setting is out of range."""
        _checks.positive(value, "The setting of timing")

    def _with(self, setting: Expressions) -> Self:
        raise NotImplementedError("Only a timing that has a setting can change it.")


def _one_for_each_sample(numbers: Any, name: str) -> Expressions:
    symbol = Parameter(name)
    return Expressions([symbol], name).assign({symbol: _checks.real_array(numbers, name)})


@dataclass(frozen=True)
class _Adjustable(Timing):
    """A timing whose first field is a number, one for each sample, or a parameter expression."""

    def __post_init__(self) -> None:
        value = getattr(self, self._name)
        if isinstance(value, list | tuple) or np.ndim(value) > 0:
            value = _one_for_each_sample(value, self._name)
        elif isinstance(value, ParameterExpression):
            value = Expressions([value], self._name)
        self._store(value)

    @cached_property
    def _name(self) -> str:
        return fields(self)[0].name

    def _store(self, value: Any) -> None:
        setting = value if isinstance(value, Expressions) else None
        if setting is None:
            self._check(value)
        elif not setting.parameters:
            numbers = setting.values()[:, 0]
            self._check(numbers.min())
            self._check(numbers.max())
            value = tuple(numbers.tolist()) if setting.shape else float(numbers[0])
            setting = setting if setting.shape else None
            object.__setattr__(self, self._name, value)
        object.__setattr__(self, "_setting", setting)

    def _check(self, value: Any) -> None:
        """Raise if the setting is out of range."""
        _checks.positive(value, self._name)

    def _with(self, setting: Expressions) -> Self:
        changed = copy.copy(self)
        changed._store(setting)
        return changed

    @property
    def setting(self) -> Expressions | None:
        """The rule's one number, such as g, if it has parameters or differs between samples."""
        return self.__dict__.get("_setting")

    def value(self) -> Any:
        """Return the setting: a number, or an array with one for each sample."""
        if self.parameters:
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise ValueError(f"The timing has free parameters ({names}); call assign_parameters.")
        if self.setting is None:
            return float(getattr(self, self._name))
        return self.setting.values()[:, 0]


@dataclass(frozen=True)
class ConstantSpeed(_Adjustable):
    """Turn at the speed ``1 / g``, so that a rotation by θ lasts ``g |θ|``.

    The final infidelity oscillates with g, under an envelope that falls as ``1 / g²``.

    Args:
        g: The time per radian: a number, one for each sample, or a parameter expression.

    Raises:
        ValueError: If g is not positive.

    >>> ConstantSpeed(g=20).durations(Track(None, [("Y", 0.5), ("X", -1.0)]))
    array([10., 20.])
    """

    g: Any

    def durations(self, track: Track) -> np.ndarray:
        """Return ``g |θ|`` for each rotation.

        Args:
            track: A track or a batch.

        Returns:
            The times, in the shape of ``track.angles``.
        """
        track = broadcast(track, self)
        return constant_speed(self.value(), track.angle_table).times.reshape(track.angles.shape)


class Counterdiabatic(ConstantSpeed):
    """Turn at the speed ``1 / g`` and add the field ``θ' M / 2``, which cancels all transitions.

    It is exact for any D and any g. The added field grows as ``1 / g``.

    Args:
        g: The time per radian: a number, one for each sample, or a parameter expression.

    Raises:
        ValueError: If g is not positive.

    >>> from qiskit_adiabatic import evolve
    >>> round(evolve(Track(None, [("Y", 2.0)]), Counterdiabatic(g=0.01)).fidelity, 12)
    1.0
    """

    counterdiabatic = True


@dataclass(frozen=True)
class SmoothRamp(_Adjustable):
    """Start and stop each rotation gently, in the same total time as ``ConstantSpeed(g)``.

    The time is shared in proportion to ``|θ|^¼``. In proportion to ``|θ|``, short rotations would
    be over before the state could follow.

    Args:
        g: The mean time per radian: a number, one for each sample, or a parameter expression.
        shape: The speed during a rotation, as a function of the elapsed fraction of its time; any
            scale will do. The default, ``"raised_cosine"``, is ``1 - cos(2πs)``.

    Raises:
        ValueError: If g is not positive, or the shape has no positive area.

    >>> SmoothRamp(g=3).durations(Track(None, [("Y", 1 / 16), ("X", 1.0)]))
    array([1.0625, 2.125 ])
    """

    g: Any
    shape: Shape = "raised_cosine"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.profile  # noqa: B018  The shape is read now, so that later changes to it do no harm.

    @cached_property
    def profile(self) -> Profile:
        """The speed during a rotation, as a function of the elapsed fraction of its time."""
        return as_profile(self.shape, "shape")

    def durations(self, track: Track) -> np.ndarray:
        """Return each rotation's share of ``g Σ|θ|``.

        Args:
            track: A track or a batch.

        Returns:
            The times, in the shape of ``track.angles``.
        """
        track = broadcast(track, self)
        return smooth_ramp(self.value(), track.angle_table).times.reshape(track.angles.shape)


@dataclass(frozen=True)
class Resonant(_Adjustable):
    """Time each rotation of one qubit so that the state ends it exactly in the ground state.

    Seen from the turning frame, the state precesses away from the ground state and back. Each
    rotation runs at constant speed for the fewest whole precessions k that keep the fidelity. With
    θ∥ and θ⊥ the parts of ``θ M`` along and across the Hamiltonian, it lasts
    ``(θ∥ + sqrt(4π²k² - θ⊥²)) / gap``, and the fidelity dips to ``1 - (θ⊥ / 2πk)²``.

    Args:
        min_fidelity: The lowest fidelity allowed on the way, from 0 up to but excluding 1: a
            number, one for each sample, or a parameter expression.

    Raises:
        ValueError: If ``min_fidelity`` is out of that range.

    >>> Resonant(0.99).durations(Track(None, [("Y", 0.5)])).round(3)
    array([3.132])
    """

    min_fidelity: Any

    def _check(self, value: Any) -> None:
        """Raise if the setting is out of range."""
        if _checks.positive(value, "min_fidelity", or_zero=True) >= 1:
            raise ValueError(f"min_fidelity must be below 1, got {value}.")

    def durations(self, track: Track) -> np.ndarray:
        """Return the resonant times. A rotation that leaves the Hamiltonian alone takes none.

        Args:
            track: A track or a batch.

        Returns:
            The times, in the shape of ``track.angles``.

        Raises:
            ValueError: If the track has more than two levels.
        """
        require_two_levels(track.dim)
        track = broadcast(track, self)
        track.require_bound()
        axes, angles = track.as_arrays()
        setting = by_model(self.value(), angles)
        times = resonant(setting, angles, axes, track.hamiltonian.matrix).times
        return times.swapaxes(0, 1).reshape(track.angles.shape)


def require_two_levels(dim: int) -> None:
    """Refuse a resonant timing for more than one qubit."""
    if dim != 2:
        raise ValueError(
            f"Resonant timing needs two levels, but track has {dim}. "
            "SmoothRamp and Counterdiabatic work for any number."
        )


def by_model(setting: Any, angles: np.ndarray) -> Any:
    """Shape a number, or one for each sample, to go with ``(models, rotations, samples)``."""
    return setting if np.size(setting) == 1 else setting.reshape(len(angles), 1, -1)


def broadcast(track: Track, timing: Timing) -> Track:
    """Check a track and its timing.

    Returns:
        The track, as a batch if the timing is one.

    Raises:
        TypeError: If either is of the wrong type.
        ValueError: If they are batches of different sizes.
    """
    if not isinstance(track, Track):
        raise TypeError(f"track must be a Track, got {type(track).__name__}.")
    if not isinstance(timing, Timing):
        raise TypeError(f"timing must be a timing such as ConstantSpeed(g=20), got {timing!r}.")
    if timing.batch_shape in ((), track.shape):
        return track
    if track.shape:
        raise ValueError(
            f"track has {track.shape[0]} samples, but timing has {timing.batch_shape[0]}."
        )
    return track.repeated(timing.batch_shape[0])


def durations_of(track: Track, timing: Timing) -> np.ndarray:
    """Check a track and its timing, and return the times as ``(rotations, samples)``."""
    track = broadcast(track, timing)
    shape = track.angles.shape
    durations = _checks.real_array(timing.durations(track), "The durations of timing")
    if durations.shape != shape or durations.min(initial=0) < 0:
        raise ValueError("timing must give each angle of the track a duration of zero or more.")
    return durations.reshape(track.angle_table.shape)
