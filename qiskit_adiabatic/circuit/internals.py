"""All that the circuits take from Qiskit's and Aer's private interfaces.

``tests/circuit/test_internals.py`` fails, and names the attribute, when one of them changes.
"""

from typing import Any

from qiskit.circuit import Gate, Parameter, QuantumCircuit

from .synthesis import Angle


class DefinedByAngle(Gate):
    """A gate with one angle, whose definition follows that angle wherever Qiskit changes it."""

    def _circuit_for(self, theta: Angle) -> QuantumCircuit:
        """Return the definition that the gate would have with this angle."""
        raise NotImplementedError

    def _define(self) -> None:
        self.definition = self._circuit_for(self.params[0])

    @property
    def definition(self) -> QuantumCircuit:
        """The exact circuit of standard gates."""
        if self._definition is None:  # QPY reads this attribute, which open controls leave unset.
            self._define()
        return super().definition

    @definition.setter
    def definition(self, circuit: QuantumCircuit) -> None:
        self._definition = circuit

    @property
    def params(self) -> list[Angle]:
        """The angle, in a list."""
        return super().params

    @params.setter
    def params(self, parameters: list[Angle]) -> None:
        super(DefinedByAngle, type(self)).params.fset(self, parameters)
        self._definition = None

    def _has_angle_of(self, other: Gate) -> bool:
        """Return whether the angles agree, as closely as Qiskit requires of its own gates."""
        return self._compare_parameters(other)

    def reverse_ops(self) -> Gate:
        """Return a copy: like a standard gate, a rotation is one operation."""
        return self.copy()

    def _qasm_decomposition(self) -> Gate:
        # Both OpenQASM exporters write the definition as the body and params at the call, so the
        # body must hold a formal parameter. OpenQASM 2 export always calls it "param0".
        formal = self.copy()
        formal.params = [Parameter("param0")]
        gate = Gate(self.name, self.num_qubits, self.params)
        gate.definition = formal.definition
        return gate


def is_amplitude_encoding(operation: Any) -> bool:
    """Return whether this is the content of qiskit-machine-learning's ``raw_feature_vector``."""
    kind = type(operation)  # The class is not exported, and its package is slow to import.
    in_package = str(kind.__module__).startswith("qiskit_machine_learning.")
    return in_package and kind.__name__ == "ParameterizedInitialize"


def backend_of(primitive: Any) -> Any:
    """Return the backend that a primitive runs on, or None. The V2 interface names none."""
    # Qiskit has a property, IBM Runtime a method, and Aer only a private attribute.
    backend = getattr(primitive, "backend", getattr(primitive, "_backend", None))
    return backend() if callable(backend) else backend


def noisy_places(noise_model: Any) -> dict[str, set[tuple[int, ...]]]:
    """Return the qubits on which an Aer noise model has errors, for each gate not noisy on all."""
    everywhere = noise_model._default_quantum_errors
    local = noise_model._local_quantum_errors
    return {name: set(errors) for name, errors in local.items() if name not in everywhere}
