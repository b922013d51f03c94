"""The data re-uploading circuit of "Adiabatic quantum learning"."""

from collections.abc import Sequence

from qiskit.circuit import ParameterVector, QuantumCircuit

from .. import _checks
from ..algebra import Hermitian, OperatorLike, as_hermitian
from .gate import MAX_GATES, HamiltonianRotationGate


def paper_axes(num_features: int) -> tuple[list[str], list[str]]:
    """Return the paper's encoding and variational axes; more features alternate Z and Y."""
    encoding = ["X"] if num_features == 1 else ["ZY"[i % 2] for i in range(num_features)]
    return encoding, ["Z", "Y", "Z"]


def reuploading_circuit(
    num_features: int,
    num_layers: int = 3,
    *,
    encoding_axes: Sequence[OperatorLike] | None = None,
    variational_axes: Sequence[OperatorLike] | None = None,
) -> tuple[QuantumCircuit, ParameterVector, ParameterVector]:
    """Return a circuit whose layers each rotate by the features and then by their own weights.

    Args:
        num_features: The number of inputs, each used as an angle in every layer.
        num_layers: The number of layers.
        encoding_axes: One axis per feature. The default is the paper's: X for one feature, and Z
            then Y for two. Further features go on alternating Z and Y.
        variational_axes: One axis per weight of a layer; Z, Y, Z by default. All axes have the
            same size, which may be several qubits or a qudit.

    Returns:
        The circuit, its inputs ``x`` and its weights ``w``.

    Raises:
        ValueError: If the axes differ in size, there is not one for each feature, or the circuit
            would have over a million gates.

    >>> circuit, inputs, weights = reuploading_circuit(num_features=2, num_layers=3)
    >>> len(circuit), len(inputs), len(weights)
    (15, 2, 9)
    """
    num_features = _checks.integer(num_features, "num_features")
    num_layers = _checks.integer(num_layers, "num_layers")
    _check_size(num_layers * num_features)  # before a default axis is made for each feature
    default_encoding, default_variational = paper_axes(num_features)
    encoding = _axes(encoding_axes, default_encoding, "encoding_axes")
    variational = _axes(variational_axes, default_variational, "variational_axes")
    if len(encoding) != num_features:
        raise ValueError(f"encoding_axes must have {num_features} axes, got {len(encoding)}.")
    if len(dims := {axis.dim for axis in encoding + variational}) > 1:
        raise ValueError(
            f"encoding_axes and variational_axes must have one size, got {sorted(dims)} levels."
        )
    _check_size(num_layers * len(encoding + variational))
    inputs = ParameterVector("x", num_features)
    weights = ParameterVector("w", num_layers * len(variational))
    circuit = QuantumCircuit(encoding[0].num_qubits)
    for layer in range(num_layers):
        own = weights[layer * len(variational) : (layer + 1) * len(variational)]
        for axis, angle in zip(encoding + variational, [*inputs, *own], strict=True):
            circuit.append(HamiltonianRotationGate(axis, angle), circuit.qubits, copy=False)
    return circuit, inputs, weights


def _check_size(num_gates: int) -> None:
    _checks.within_limit(num_gates, MAX_GATES, "The number of gates", "Use a smaller num_layers.")


def _axes(given: Sequence[OperatorLike] | None, default: list[str], name: str) -> list[Hermitian]:
    return [as_hermitian(axis, name) for axis in (default if given is None else given)]
