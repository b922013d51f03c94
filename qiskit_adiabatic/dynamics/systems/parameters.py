"""Qiskit's parameter expressions, evaluated and differentiated for a whole batch at once."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector, ParameterVectorElement

from ... import _checks

Assignment: TypeAlias = dict[Parameter, np.ndarray]

# The functions that Qiskit offers, by their names in SymPy, and their derivatives.
_ANALYTIC: dict[str, tuple[Callable, Callable]] = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: np.cos(x) ** -2),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "asin": (np.arcsin, lambda x: (1 - x**2) ** -0.5),
    "acos": (np.arccos, lambda x: -((1 - x**2) ** -0.5)),
    "atan": (np.arctan, lambda x: 1 / (1 + x**2)),
    "asinh": (np.arcsinh, lambda x: (1 + x**2) ** -0.5),
    "atanh": (np.arctanh, lambda x: 1 / (1 - x**2)),
}
_OPERATIONS: dict[str, Callable] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Pow": lambda base, exponent: base**exponent,
    "Abs": np.abs,
    "sign": np.sign,
    "conjugate": np.conj,
    "re": np.real,
    "im": np.imag,
    **{name: function for name, (function, _) in _ANALYTIC.items()},
}


def union(*groups: Iterable[Parameter]) -> tuple[Parameter, ...]:
    """Return the parameters of several groups once each, in the order that Qiskit gives them.

    Raises:
        ValueError: If two different parameters have the same name.
    """
    parameters = {parameter for group in groups for parameter in group}
    names = sorted(parameter.name for parameter in parameters)
    for name, following in zip(names, names[1:], strict=False):
        if name == following:
            raise ValueError(f"Two different parameters are both named {name!r}.")
    return tuple(sorted(parameters, key=_place))


def _place(parameter: Parameter) -> tuple[str, int]:
    if isinstance(parameter, ParameterVectorElement):
        return parameter.vector.name, parameter.index
    return parameter.name, -1


def as_assignment(parameters: Sequence[Parameter], values: Any, name: str = "values") -> Assignment:
    """Return a number, or one number for each sample, for some or all of the parameters.

    Args:
        parameters: The parameters that may be assigned.
        values: An array whose last axis runs over all of them; or a mapping from parameters,
            their names or whole ``ParameterVector`` objects to numbers or arrays.
        name: What error messages call the values.

    Raises:
        ValueError: If a parameter is unknown, or the shapes do not fit.
    """
    if not hasattr(values, "items"):
        return dict(zip(parameters, _as_rows(values, len(parameters), name).T, strict=True))
    by_name = {parameter.name: parameter for parameter in parameters}
    assignment: Assignment = {}
    for key, value in values.items():
        label = f"The value of {getattr(key, 'name', key)}"
        if isinstance(key, ParameterVector):
            assignment.update(zip(key, _as_rows(value, len(key), label).T, strict=True))
        else:
            assignment[by_name.get(key, key)] = _checks.real_array(value, label).copy()
    unknown = assignment.keys() - set(parameters)
    if unknown:
        raise ValueError(f"{name} names {unknown.pop()}, which is not a free parameter here.")
    batch_shape(np.shape(value) for value in assignment.values())
    return assignment


def as_values(parameters: Sequence[Parameter], values: Any, name: str = "values") -> np.ndarray:
    """Return values for all the parameters as one array, whose last axis runs over them.

    Raises:
        ValueError: If a parameter is left out.
    """
    if not hasattr(values, "items"):
        return _as_rows(values, len(parameters), name)
    assignment = as_assignment(parameters, values, name)
    missing = [parameter.name for parameter in parameters if parameter not in assignment]
    if missing:
        raise ValueError(f"{name} leaves out {', '.join(missing)}.")
    shape = batch_shape(np.shape(value) for value in assignment.values())
    table = np.empty((*shape, len(parameters)))
    for column, parameter in enumerate(parameters):
        table[..., column] = assignment[parameter]
    return table


def _as_rows(values: Any, count: int, name: str) -> np.ndarray:
    rows = np.array(_checks.real_array(values, name), ndmin=1)
    if rows.ndim > 2 or rows.shape[-1] != count or 0 in rows.shape[:-1]:
        raise ValueError(
            f"{name} must have shape ({count},), or (samples, {count}) for a batch; "
            f"got {rows.shape}."
        )
    return rows


def batch_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """Return ``(samples,)`` if some shapes are that, and ``()`` if all are empty.

    Raises:
        ValueError: If the shapes are not those of one batch.
    """
    batched = set(shapes) - {()}
    if len(batched) > 1 or any(len(shape) > 1 or shape == (0,) for shape in batched):
        raise ValueError(
            f"A batch needs one-dimensional arrays of one length, got shapes {sorted(batched)}."
        )
    return batched.pop() if batched else ()


class _Step(NamedTuple):
    """One operation of a :class:`Tape`, on the results of earlier steps."""

    operation: str
    arguments: tuple[int, ...]


class Tape:
    """One expression as a list of NumPy operations, which can be differentiated in reverse.

    Attributes:
        inputs: The expression's parameters, in the order in which the methods take their values.
        under_sign: The parameters inside each ``sign``, which jumps as they change.
    """

    def __init__(self, expression: ParameterExpression) -> None:
        self.inputs = union(expression.parameters)
        self.under_sign: list[set[str]] = []
        self._steps: list[_Step] = []
        # Results are numbered: the inputs, then the steps. Constants count back from the end.
        self._constants: list[complex] = []
        places = {parameter.name: place for place, parameter in enumerate(self.inputs)}
        self._output = self._record(expression.sympify(), places)

    def _record(self, node: Any, places: dict[Any, int]) -> int:
        """Append the steps that compute a SymPy node, and return the number of its result."""
        if getattr(node, "is_Symbol", False):
            return places[node.name]
        if not getattr(node, "free_symbols", None):
            number = complex(node)
            self._constants.insert(0, number if number.imag else np.float64(number.real))
            return -len(self._constants)
        if node not in places:
            operation = type(node).__name__
            _checks.choice(operation, "A function in an expression", _OPERATIONS)
            if operation == "sign":
                self.under_sign.append({symbol.name for symbol in node.free_symbols})
            arguments = tuple(self._record(argument, places) for argument in node.args)
            places[node] = len(self.inputs) + len(self._steps)
            self._steps.append(_Step(operation, arguments))
        return places[node]

    def _run(self, inputs: Sequence[np.ndarray]) -> list[Any]:
        results = [*inputs, *[None] * len(self._steps), *self._constants]
        for place, (operation, arguments) in enumerate(self._steps, len(inputs)):
            results[place] = _OPERATIONS[operation](*[results[i] for i in arguments])
        return results

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return the expression's value, for arrays that broadcast together."""
        with np.errstate(all="ignore"):
            return self._run(inputs)[self._output]

    def trace(self, inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, list[tuple[str, list[Any]]]]:
        """Return the expression's value, and each of its operations with the operands' values."""
        with np.errstate(all="ignore"):
            results = self._run(inputs)
        operations = [(name, [results[i] for i in arguments]) for name, arguments in self._steps]
        return results[self._output], operations

    @property
    def may_be_complex(self) -> bool:
        """Whether the expression holds a complex number."""
        return any(map(np.iscomplexobj, self._constants))

    def slopes(self, inputs: Sequence[np.ndarray], factor: complex) -> list[np.ndarray]:
        """Return the derivatives of ``Re(factor * expression)`` with respect to each input."""
        with np.errstate(all="ignore"):
            results = self._run(inputs)
            # A change dz in a result changes the output by Re(weight * dz).
            weights: list[Any] = [0.0] * len(results)
            weights[self._output] = factor
            for place in reversed(range(len(inputs), len(inputs) + len(self._steps))):
                operation, arguments = self._steps[place - len(inputs)]
                operands = [results[i] for i in arguments]
                for which, argument in enumerate(arguments):
                    if argument >= 0:
                        share = _chain(operation, operands, which, weights[place])
                        weights[argument] = weights[argument] + share
        return [np.real(weight) for weight in weights[: len(inputs)]]


def _chain(operation: str, operands: list[Any], which: int, weight: Any) -> Any:
    """Return the weight that an operation passes back to one of its operands."""
    x = operands[which]
    match operation:
        case "Add":
            return weight
        case "Mul":
            return reduce(np.multiply, operands[:which] + operands[which + 1 :], weight)
        case "Pow" if which == 0:
            return weight * operands[1] * x ** (operands[1] - 1)
        case "Pow":
            base = operands[0]
            return weight * base**x * np.log(np.where(base == 0, 1, base))
        case "Abs":
            return np.real(weight) * np.conj(np.sign(x))
        case "sign":
            return 0.0
        case "conjugate":
            return np.conj(weight)
        case "re":
            return np.real(weight)
        case "im":
            return -1j * np.real(weight)
    return weight * _ANALYTIC[operation][1](x)


class Expressions:
    """A list of numbers and expressions, some of whose parameters may have been given values.

    Args:
        entries: The numbers and expressions.
        name: What error messages call them.
        time: A parameter that stands for the time, and so is not counted among the others.

    Attributes:
        parameters: The parameters that are still free, in Qiskit's order.
        shape: ``(samples,)`` once arrays have been assigned, and otherwise ``()``.
        tapes: The entries that are neither numbers nor bare parameters, by position.

    >>> a = Parameter("a")
    >>> Expressions([1.5, a, a**2]).assign({a: np.array([2.0, 3.0])}).values()
    array([[1.5, 2. , 4. ],
           [1.5, 3. , 9. ]])
    """

    def __init__(
        self, entries: Iterable[Any], name: str = "An expression", time: Parameter | None = None
    ) -> None:
        entries = list(entries)
        self.name, self.time = name, time
        symbolic = {i: e for i, e in enumerate(entries) if isinstance(e, ParameterExpression)}
        self.parameters = union(*(entry.parameters - {time} for entry in symbolic.values()))
        self.shape: tuple[int, ...] = ()
        self._column = {parameter: i for i, parameter in enumerate(self.parameters)}
        self._free = np.arange(len(self.parameters))
        self._assigned = np.zeros((1, len(self.parameters)))

        numbers = np.array([0.0 if i in symbolic else e for i, e in enumerate(entries)])
        if numbers.ndim != 1 or numbers.dtype.kind not in "biufc":
            raise TypeError(f"{name} must hold numbers and parameter expressions.")
        self._numbers = numbers.astype(np.result_type(numbers, float))
        bare = {i: e for i, e in symbolic.items() if isinstance(e, Parameter) and e != time}
        self._bare_positions = np.array(list(bare), int)
        self._bare_columns = np.array([self._column[entry] for entry in bare.values()], int)
        self.tapes = {i: Tape(entry) for i, entry in symbolic.items() if i not in bare}

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def may_be_complex(self) -> bool:
        """Whether an entry holds a complex number."""
        in_tapes = any(tape.may_be_complex for tape in self.tapes.values())
        return in_tapes or bool(self._numbers.imag.any())

    def assign(self, assignment: Mapping[Parameter, Any]) -> "Expressions":
        """Return a copy with values for some parameters. Those that are not free are ignored."""
        given = {p: assignment[p] for p in self.parameters if p in assignment}
        bound = copy.copy(self)
        bound.shape = batch_shape([self.shape, *map(np.shape, given.values())])
        num_samples = bound.shape[0] if bound.shape else 1
        bound._assigned = np.broadcast_to(self._assigned, (num_samples, len(self._column))).copy()
        for parameter, value in given.items():
            bound._assigned[:, self._column[parameter]] = value
        bound.parameters = tuple(p for p in self.parameters if p not in given)
        bound._free = np.array([self._column[p] for p in bound.parameters], int)
        return bound

    def __getitem__(self, index: Any) -> "Expressions":
        """Pick samples from a batch. Expressions that are the same in all samples stay as is."""
        if not self.shape:
            return self
        part = copy.copy(self)
        rows = self._assigned[index]
        part.shape, part._assigned = rows.shape[:-1], np.atleast_2d(rows)
        return part

    def table(self, free: np.ndarray | None = None) -> np.ndarray:
        """Return ``(samples, columns)``: the assigned values, and these for the free parameters."""
        if free is None or not self.parameters:
            return self._assigned
        if len(self.parameters) == len(self._column) and not self.shape:
            return free
        table = np.empty((max(len(free), len(self._assigned)), len(self._column)))
        table[:] = self._assigned
        table[:, self._free] = free
        return table

    def inputs(self, tape: Tape, table: np.ndarray, times: Any = None) -> list[np.ndarray]:
        """Return a tape's inputs from the last axis of a table."""
        return [times if p == self.time else table[..., self._column[p]] for p in tape.inputs]

    def complex_values(self, free: np.ndarray | None = None) -> np.ndarray:
        """Do :meth:`values` for entries that need not be real."""
        table = self.table(free)
        computed = {i: tape(self.inputs(tape, table)) for i, tape in self.tapes.items()}
        is_complex = any(map(np.iscomplexobj, [self._numbers, *computed.values()]))
        values = np.empty((len(table), len(self)), complex if is_complex else float)
        values[:] = self._numbers
        values[:, self._bare_positions] = table[:, self._bare_columns]
        for position, column in computed.items():
            values[:, position] = column
        return values

    def values(self, free: np.ndarray | None = None) -> np.ndarray:
        """Return the entries as ``(samples, entries)``, given ``(samples, parameters)``."""
        return _checks.real_array(self.complex_values(free), self.name)

    def pull_back(self, free: np.ndarray, weights: np.ndarray, factor: complex = 1) -> np.ndarray:
        """Return the gradient of ``Re(factor * entries) @ weights`` for each sample.

        Args:
            free: The values of the free parameters, as ``(samples, parameters)``.
            weights: The weight of each entry, as ``(samples, entries)``.
            factor: 1 for the entries' real parts, and ``-1j`` for their imaginary parts.

        Returns:
            The derivatives with respect to the free parameters, as ``(samples, parameters)``.
        """
        table = self.table(free)
        gradient = np.zeros((len(weights), len(self._column)))
        bare_weights = factor.real * weights[:, self._bare_positions]
        np.add.at(gradient.T, self._bare_columns, bare_weights.T)
        for position, tape in self.tapes.items():
            slopes = tape.slopes(self.inputs(tape, table), factor)
            for parameter, slope in zip(tape.inputs, slopes, strict=True):
                gradient[:, self._column[parameter]] += slope * weights[:, position]
        return gradient[:, self._free]
