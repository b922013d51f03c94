"""Fit circuits to what a primitive runs on: its gates, its noisy pairs, and its limits."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.primitives import BaseSamplerV2
from qiskit.transpiler import CouplingMap, PassManager, Target, generate_preset_pass_manager

from .internals import backend_of, noisy_places
from .simulator.angles import Formulas

MAX_EXECUTIONS = 10_000_000  # IBM's limit on the shots of all circuits in one job
_DEFAULT_SHOTS = 4096  # IBM's, where the options leave them unset
_ENTANGLERS = frozenset({"cx", "cz", "ecr"})  # Each can stand in for the others.
_REFERENCE_GATES = ("cx", "h", "measure", "rx", "ry", "rz", "rzz", "sx", "x")


class Device(NamedTuple):
    """What transpilation depends on: a backend's target, or else gates and any coupled pairs."""

    target: Any = None
    translation_plugin: str | None = None
    gates: tuple[str, ...] = _REFERENCE_GATES
    pairs: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, primitive: Any) -> "Device":
        """Return the device that a primitive runs on now."""
        backend = backend_of(primitive)
        if backend is None:
            return cls()
        if hasattr(backend.options, "noise_model") and hasattr(backend, "available_methods"):
            run_options = getattr(getattr(primitive, "options", None), "run_options", {})
            noise_model = run_options.get("noise_model", backend.options.noise_model)
            if backend.configuration().coupling_map is None:
                return cls._of_aer(backend, noise_model)
        plugin = getattr(backend, "get_translation_stage_plugin", lambda: None)()
        return cls(backend.target, plugin)

    @classmethod
    def _of_aer(cls, backend: Any, noise_model: Any) -> "Device":
        """Return the gates and pairs of a simulator, without those that would escape its noise."""
        gates = {"measure", *backend.configuration().basis_gates}
        if noise_model is None or noise_model.is_ideal():
            return cls(gates=tuple(sorted(gates)))
        gates &= {"measure", *noise_model.basis_gates}
        if noisy := _ENTANGLERS & set(noise_model.noise_instructions):
            gates -= _ENTANGLERS - noisy
        places = noisy_places(noise_model)
        pairs = {pair for name in noisy for pair in places.get(name, ())}
        return cls(gates=tuple(sorted(gates)), pairs=tuple(sorted(pairs)))

    def is_same(self, other: "Device") -> bool:
        """Return whether a circuit that was transpiled for one device suits the other."""
        return self.target is other.target and self[1:] == other[1:]

    def pass_manager(self, num_qubits: int) -> PassManager:
        """Return Qiskit's level 1 for this device. Higher levels round small angles away."""
        target = self._target_for(num_qubits) if self.target is None else self.target
        return generate_preset_pass_manager(
            1, target=target, translation_method=self.translation_plugin, seed_transpiler=0
        )

    def _target_for(self, num_qubits: int) -> Target:
        standard = get_standard_gate_name_mapping()
        coupling_map = CouplingMap(self.pairs)
        # Fewer pairs than the circuit needs are noise on some chosen pairs, and model no device.
        if self.pairs and len(coupling_map.largest_connected_component()) >= num_qubits:
            gates = [name for name in self.gates if name in standard]
            narrow = [name for name in gates if 0 < standard[name].num_qubits <= 2]
            return Target.from_configuration(narrow, coupling_map=coupling_map)
        target = Target(num_qubits=None)
        for name in self.gates:
            if name in standard or name == "unitary":
                target.add_instruction(standard.get(name, UnitaryGate), name=name)
        return target


def shots_per_circuit(primitive: Any) -> int:
    """Return how many shots a primitive takes by default. An exact one counts as one."""
    options = getattr(primitive, "options", None)

    def setting(name: str) -> float | None:
        value = getattr(primitive, name, getattr(options, name, None))
        return value if isinstance(value, int | float) else None

    shots, precision = setting("default_shots"), setting("default_precision")
    if shots:
        return int(shots)
    if precision is None or isinstance(primitive, BaseSamplerV2):
        return _DEFAULT_SHOTS
    return math.ceil(precision**-2) if precision else 1


class ReadyCircuit:
    """A transpiled circuit, and the values that it takes for each sample.

    Hardware runs RZZ only from 0 to π/2, and transpilation cannot know an angle that is not yet
    bound. So on a device with a target, each RZZ(kπ ± r) becomes RZZ(r), a flip before and after
    it for the sign, and RZ(kπ) on both qubits, with values that are worked out for each sample.

    Args:
        transpiled: The circuit, in the device's gates.
        parameters: What the columns of the samples bind.
        device: The device.

    Attributes:
        circuit: The circuit to run.
    """

    def __init__(
        self, transpiled: QuantumCircuit, parameters: Sequence[Parameter], device: Device
    ) -> None:
        self.circuit = transpiled
        self._angles: Formulas | None = None
        columns = {parameter: column for column, parameter in enumerate(parameters)}
        if device.target is not None and (count := transpiled.count_ops().get("rzz")):
            angles = [item.params[0] for item in transpiled.data if item.name == "rzz"]
            self._angles = Formulas(angles, dict(columns))
            added = ParameterVector("_rzz", 3 * count)
            self._has_rx = "rx" in device.target
            self.circuit = self._folded(transpiled, added)
            columns |= {parameter: len(parameters) + i for i, parameter in enumerate(added)}
        self._order = [columns[parameter] for parameter in self.circuit.parameters]

    def values(self, samples: np.ndarray) -> np.ndarray:
        """Return the values of ``circuit.parameters``, with a row for each sample."""
        if self._angles is not None:
            angles = self._angles.values(samples, np.empty(0))
            sines = np.sin(angles)
            cosines = np.cos(angles)
            rests = np.arctan2(abs(sines), abs(cosines))
            negative = sines * cosines < 0
            is_flipped = negative if self._has_rx else ~negative
            flips = np.where(is_flipped, np.pi, 0.0)
            half_turns = np.where(cosines < 0, np.pi, 0.0)
            added = np.stack([rests, flips, half_turns], axis=-1)
            samples = np.hstack([samples, added.reshape(len(samples), -1)])
        return samples[:, self._order]

    def _folded(self, circuit: QuantumCircuit, added: ParameterVector) -> QuantumCircuit:
        folded = circuit.copy_empty_like()
        unused = iter(added)
        for item in circuit.data:
            if item.name != "rzz":
                folded.append(item)
                continue
            rest = next(unused)
            flip = next(unused)
            half_turn = next(unused)
            self._append_flip(folded, flip, item.qubits[0])
            folded.rzz(rest, *item.qubits)
            self._append_flip(folded, flip, item.qubits[0])
            folded.rz(half_turn, item.qubits)
        return folded

    def _append_flip(self, circuit: QuantumCircuit, angle: Parameter, qubit: Any) -> None:
        if self._has_rx:
            circuit.rx(angle, qubit)
        else:  # This is X for an angle of 0, and Z, which passes through RZZ, for π.
            circuit.sx(qubit)
            circuit.rz(angle, qubit)
            circuit.sx(qubit)
