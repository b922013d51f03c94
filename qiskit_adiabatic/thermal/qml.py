"""Quantum maximum likelihood: the density matrix under which the data are most likely."""

from collections.abc import Sequence
from typing import Any

from ..algebra import OperatorLike
from .counts.fit import fit_counts
from .counts.measurements import Measurements
from .paths.qml import fit_qml as fit_paths
from .paths.samples import Paths


def fit_qml(
    paths: Paths | Measurements,
    *,
    terms: OperatorLike | Sequence[OperatorLike] | None = None,
    temperature: float | None = None,
    num_states: int | None = None,
    seed: Any = None,
    progress: bool = True,
    **path_options: Any,
) -> Any:
    """Find the density matrix of greatest likelihood, given paths or measured counts.

    For counts, the loss is −Σ N ln Tr ρΠ over the outcomes Π. With ``terms``, the state is
    ρ ∝ exp(−Σ c_k A_k / T); without, it is any state of a low rank.

    Args:
        paths: The data: open paths, or :class:`Measurements`.
        terms: For counts, the operators A_k. One ``SparsePauliOp`` stands for its strings.
        temperature: For counts, the T that sets the unit of the coefficients; by default 1.
        num_states: The most states to return. For counts without terms, the rank.
        seed: A seed or generator, for Adam's batches or the random starts of a low-rank fit.
        progress: Whether long runs show a progress bar.
        **path_options: The settings for paths.

    Returns:
        A :class:`SampledState` for paths. For counts, a :class:`LearnedGibbsState` with ``terms``,
        and a :class:`MeasuredState` without.

    Raises:
        TypeError: If a setting does not apply to this kind of data.
        ValueError: If the bases of the counts cannot determine the terms or the state.

    >>> from qiskit_adiabatic.thermal import Measurements
    >>> fit_qml(Measurements({"Z": {"0": 1192, "1": 8808}}), terms=["Z"]).coefficients.round(2)
    array([1.])
    """
    if isinstance(paths, Measurements):
        if path_options:
            raise TypeError(f"Only paths take {', '.join(path_options)}.")
        return fit_counts(paths, terms, temperature, num_states, seed, progress)
    if terms is not None or temperature is not None:
        raise TypeError("terms and temperature apply only to Measurements.")
    return fit_paths(paths, num_states=num_states, seed=seed, progress=progress, **path_options)
