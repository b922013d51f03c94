"""Quantum maximum likelihood: the density matrix under which the data are most likely."""

from collections.abc import Sequence
from typing import Any

from ..algebra import OperatorLike
from .counts.fit import fit_counts
from .counts.measurements import Measurements
from .particles.family import BasisLike, FlowLike
from .paths.qml import PathOptions, fit_paths
from .paths.samples import Paths


def fit_qml(
    paths: Paths | Measurements,
    *,
    terms: OperatorLike | Sequence[OperatorLike] | None = None,
    temperature: float | None = None,
    num_states: int | None = None,
    basis: BasisLike = None,
    flow: FlowLike = PathOptions.flow,
    superposition: bool = PathOptions.superposition,
    p_perp: float | None = None,
    method: str = PathOptions.method,
    c_perp: float = PathOptions.c_perp,
    learning_rate: float = PathOptions.learning_rate,
    num_steps: int = PathOptions.num_steps,
    batch_size: int = PathOptions.batch_size,
    seed: Any = None,
    progress: bool = True,
) -> Any:
    """Find the density matrix of greatest likelihood, given paths or measured counts.

    For paths with ends (x, y), the loss is −Σ r ln(p/p⊥) (the paper's Eqs. 31 to 33), where p is a
    state's weight and r is the mean of ψ(x) ψ(y), scaled to unit trace. The Hamiltonian is not
    used, so the result has gaps but no absolute energies. By default a basis that suits the domain
    grows until it no longer matters. Any other family, or Adam, is also held against that fit: the
    difference is part of ``gap_errors``, and brings a warning when large.

    For counts, the loss is −Σ N ln Tr ρΠ over the outcomes Π. With ``terms``, the state is
    ρ ∝ exp(−Σ c_k A_k / T); without, it is any state of a low rank.

    Args:
        paths: The data: open paths, or :class:`Measurements`.
        terms: For counts, the operators A_k. One ``SparsePauliOp`` stands for its strings.
        temperature: For counts, the T that sets the unit of the coefficients; by default 1.
        num_states: The most states to return; paths give only those that they resolve. For counts
            without terms, the rank.
        basis: For paths, a basis as for :func:`fit_qvi`, or one for each coordinate.
        flow: For paths, a :class:`TanhFlow` or None. ``"auto"`` gives a flow to a ``basis``, unless
            it is a Fourier box.
        superposition: For paths. If False, each state is one basis function: the flow acts alone.
        p_perp: For paths in a chosen family, the weight p⊥ of each state outside the model. By
            default a hundredth of the least weight inside it.
        method: For paths, ``"exact"`` takes the coefficients as eigenvectors, and optimises only
            the flow. ``"adam"`` is the paper's stochastic descent on everything at once.
        c_perp: Adam's penalty on overlaps between states.
        learning_rate: Adam's rate.
        num_steps: Adam's steps. The paper takes 200,000.
        batch_size: The paths in each of Adam's steps.
        seed: A seed or generator, for Adam's batches or the random starts of a low-rank fit.
        progress: Whether long runs show a progress bar.

    Returns:
        A :class:`SampledState` for paths. For counts, a :class:`LearnedGibbsState` with ``terms``,
        and a :class:`MeasuredState` without.

    Raises:
        TypeError: If a setting does not apply to this kind of data.
        ValueError: If the paths are periodic, or so hot that they need over 1,200 basis functions;
            or if the bases of the counts cannot determine the terms or the state.

    >>> from qiskit_adiabatic.thermal import Particle, sample_paths
    >>> paths = sample_paths(Particle(lambda x: x**2 / 2), 2.0, seed=0)
    >>> fit_qml(paths).gaps[:3].round(1)
    array([1., 2., 3.])
    >>> from qiskit_adiabatic.thermal import Measurements
    >>> fit_qml(Measurements({"Z": {"0": 1192, "1": 8808}}), terms=["Z"]).coefficients.round(2)
    array([1.])
    """
    options = PathOptions(
        basis, flow, superposition, p_perp, method, c_perp, learning_rate, num_steps, batch_size
    )
    if isinstance(paths, Measurements):
        if options.given():
            raise TypeError(f"Only paths take {', '.join(options.given())}.")
        return fit_counts(paths, terms, temperature, num_states, seed, progress)
    if not isinstance(paths, Paths) and terms is not None:
        raise TypeError(
            f"The data must be Measurements, got {type(paths).__name__}. Wrap counts in "
            "Measurements(...), or a sampler's result in Measurements.from_result(...)."
        )
    if terms is not None or temperature is not None:
        raise TypeError("terms and temperature apply only to Measurements.")
    return fit_paths(paths, num_states, options, seed, progress)
