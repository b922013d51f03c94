"""Thermal states whose vectors are amplitudes of qubits: matrices, expectations and circuits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix
from qiskit.transpiler import PassManager

from .. import _checks
from ..algebra import Hermitian, OperatorLike, as_hermitian
from ..algebra.operators import check_dense, hermitian_parts, is_operator_list
from ..circuit import mixtures
from ..circuit.primitives import Primitive
from ..linalg.matrix_free import MatrixFree
from .results import ThermalState, VariationalState


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QubitState(ThermalState):
    """A thermal state of qubits, or of a qudit in their lowest levels.

    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> fit_qvi("ZZ", temperature=0).reduced([0]).probabilities()
    array([0.5, 0.5])
    """

    def expectation(self, observable: OperatorLike | Sequence[OperatorLike]) -> Any:
        """Return Tr ρO.

        Args:
            observable: An operator, which need not be Hermitian, or a list of them.

        Returns:
            A float, or a complex number if the operator is not Hermitian. A list gives an array.

        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> fit_qvi("Z", temperature=1).expectation(["Z", "X"]).round(4)
        array([-0.7616,  0.    ])
        """
        if is_operator_list(observable):
            return np.array([self.expectation(each) for each in observable])  # type: ignore[union-attr]
        root = self._root()

        def mean(part: Hermitian) -> float:
            return float(np.vecdot(root.T, self._apply(part, root).T).sum().real)

        real, imaginary = hermitian_parts(observable, "observable")  # type: ignore[arg-type]
        return mean(real) if imaginary is None else complex(mean(real), mean(imaginary))

    def matrix_elements(self, observable: OperatorLike) -> np.ndarray:
        """Return the matrix ⟨m|O|n⟩ between the kept states.

        Args:
            observable: An operator, which need not be Hermitian.

        Returns:
            An array of shape ``(num_states, num_states)``.

        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> abs(fit_qvi("Z", temperature=1).matrix_elements("X"))
        array([[0., 1.],
               [1., 0.]])
        """
        real, imaginary = hermitian_parts(observable, "observable")
        image = self._apply(real, self.vectors)
        if imaginary is not None:
            image = image + 1j * self._apply(imaginary, self.vectors)
        return self.vectors.conj().T @ image

    def density_matrix(self) -> DensityMatrix:
        """Return ρ as a matrix.

        Returns:
            The ``DensityMatrix``, of up to 4,096 levels.

        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> fit_qvi("Z", temperature=0).density_matrix().probabilities()
        array([0., 1.])
        """
        check_dense(len(self.vectors))
        root = self._root()
        return DensityMatrix(root @ root.conj().T)

    def reduced(self, qubits: Sequence[int]) -> DensityMatrix:
        """Return the partial trace of ρ over all other qubits, without forming ρ.

        Args:
            qubits: The qubits to keep. The first of them becomes qubit 0.

        Returns:
            Their ``DensityMatrix``.

        Raises:
            ValueError: If there are none, or one is repeated or out of range.

        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> fit_qvi("ZI", temperature=0).reduced([1]).probabilities()
        array([0., 1.])
        """
        root = self._root()
        num_qubits = (len(root) - 1).bit_length()
        kept = [_checks.integer(each, "qubits", 0, num_qubits - 1) for each in np.ravel(qubits)]
        if not kept or len(set(kept)) < len(kept):
            raise ValueError(f"qubits must be one or more different qubits, got {qubits}.")
        check_dense(2 ** len(kept))
        if len(root) < 2**num_qubits:
            root = np.pad(root, [(0, 2**num_qubits - len(root)), (0, 0)])
        # Axis 0 counts the states, and the last axis is qubit 0.
        tensor = root.T.reshape(-1, *[2] * num_qubits)
        kept_axes = [num_qubits - qubit for qubit in reversed(kept)]
        root = np.moveaxis(tensor, kept_axes, range(len(kept))).reshape(2 ** len(kept), -1)
        return DensityMatrix(root @ root.conj().T)

    def circuit(self, *, ancillas: bool = True) -> QuantumCircuit:
        """Return a circuit whose first qubits end in ρ.

        Args:
            ancillas: If True, the circuit is a purification. Otherwise each shot samples a basis
                state by a measurement into the register ``basis_state``, and rotates it.

        Returns:
            The circuit, to be run from all zeros. A pure state needs no ancilla or measurement.

        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> fit_qvi("X", temperature=1).circuit().num_qubits
        2
        """
        return mixtures.preparation(*self._eigenbasis(), ancillas)

    def estimate(
        self,
        observable: OperatorLike,
        primitive: Primitive,
        *,
        ancillas: bool = False,
        num_samples: int | None = None,
        seed: int | None = None,
        pass_manager: PassManager | None = None,
    ) -> mixtures.MeasuredValue:
        """Return Tr ρO as any V2 estimator or sampler measures it.

        Args:
            observable: A Hermitian operator.
            primitive: It runs with its own precision or shots.
            ancillas: Whether to run the purification once, and not a circuit per basis state.
            num_samples: Draw this many basis states, by their weights, in place of running all.
            seed: The seed for that draw.
            pass_manager: Replaces the default transpilation for the primitive's backend.

        Returns:
            The estimate: a ``float`` whose ``.error`` is its standard error.

        Raises:
            ValueError: If the observable acts on another number of qubits, or ``num_samples`` is
                given with ``ancillas``.

        >>> from qiskit.primitives import StatevectorEstimator
        >>> from qiskit_adiabatic.thermal import fit_qvi
        >>> round(fit_qvi("X", temperature=1).estimate("X", StatevectorEstimator()), 4)
        -0.7616
        """
        operator = as_hermitian(observable, "observable")
        weights, rotation = self._eigenbasis()
        if operator.num_qubits != rotation.num_qubits:
            raise ValueError(
                f"observable must act on {rotation.num_qubits} qubits, got {operator.num_qubits}."
            )
        return mixtures.estimate(
            weights, rotation, operator.paulis, primitive, pass_manager, ancillas, num_samples, seed
        )

    def _eigenbasis(self) -> tuple[np.ndarray, QuantumCircuit]:
        """Return the weights of the basis states, and the circuit that turns them into ρ."""
        return mixtures.eigenbasis(self._root())

    def _apply(self, operator: Hermitian, columns: np.ndarray) -> np.ndarray:
        """Return an observable times each column."""
        if operator.dim != len(columns):
            raise ValueError(f"observable must have {len(columns)} levels, got {operator.dim}.")
        return MatrixFree(operator) @ columns

    def _is_complete(self) -> bool:
        return self.num_states == len(self.vectors)

    def _overlaps(self, other: ThermalState) -> np.ndarray | None:
        if not isinstance(other, QubitState) or len(other.vectors) != len(self.vectors):
            return None
        return self.vectors.conj().T @ other.vectors


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OperatorState(QubitState, VariationalState):
    """The thermal state of an operator, as :func:`fit_qvi` returns it.

    >>> from qiskit_adiabatic.thermal import fit_qvi
    >>> fit_qvi("Z", temperature=0).energy
    -1.0
    """
