"""The many ways to write H(t) must all mean the same."""

import pickle

import numpy as np
import pandas as pd
import pytest
import qutip
from hypothesis import given
from hypothesis import strategies as st
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import Operator, SparsePauliOp
from scipy import sparse
from scipy.interpolate import (
    Akima1DInterpolator,
    BPoly,
    CubicSpline,
    PchipInterpolator,
    UnivariateSpline,
    make_interp_spline,
)
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from qiskit_adiabatic import SmoothRamp, Track, evolve
from qiskit_adiabatic import TimeDependentHamiltonian as Sweep

X, Y, Z = (Operator.from_label(label).data for label in "XYZ")
RAISE = np.array([[0, 0], [1, 0]])
t, a, b = map(Parameter, "tab")


def final(system, **options):
    return evolve(system, **{"initial_state": "0", **options}).final_state.data


def assert_same_run(first, second, atol=2e-9, **options):
    np.testing.assert_allclose(final(first, **options), final(second, **options), atol=atol)


def test_a_coefficient_that_reduces_over_a_list():
    sweep = Sweep([("X", lambda t: t * np.max([np.sin(t), np.cos(t)]))], 3)
    corner = np.pi / 4
    area = 2 * corner * np.sin(corner) - 1 + np.sin(3) - 3 * np.cos(3)
    assert np.cos(2 * area) == pytest.approx(0.987, abs=1e-3)
    assert evolve(sweep, initial_state="0").expectation("Z") == pytest.approx(np.cos(2 * area))


def test_a_ramp_shape_that_reduces_over_a_list():
    track = Track(None, [("Y", 2.0)])
    shapes = [lambda s: s * np.min([s, 1 - s]), lambda s: s * np.minimum(s, 1 - s)]
    found, expected = (evolve(track, SmoothRamp(2, shape)).fidelity for shape in shapes)
    assert found == pytest.approx(expected, abs=1e-8)


def test_functions_are_read_once():
    results, sweeps, calls = [], [], []
    for T in 5, 20, 50:
        terms = [("X", lambda t: 1 - t / T), ("Z", lambda t: calls.append(t) or t / T)]  # noqa: B023
        sweeps.append(Sweep(terms, T))
        results.append(evolve(sweeps[-1]))
    calls.clear()
    expected = [evolve(Sweep.annealing("X", "Z", T)).fidelity for T in (5, 20, 50)]
    assert [result.fidelity for result in results] == pytest.approx(expected, abs=1e-9)
    assert [evolve(sweep).fidelity for sweep in sweeps] == pytest.approx(expected, abs=1e-9)
    assert not calls


def test_inputs_are_copied():
    matrix, samples, spline = X.copy(), np.array([0.0, 1]), CubicSpline([0, 1], [1, 0])
    sweep = Sweep([(matrix, samples), ("Z", spline)], 1)
    matrix *= 2
    samples *= 2
    spline.c *= 2
    np.testing.assert_allclose(sweep(0.5).data, (X + Z) / 2)
    with pytest.raises(AttributeError):
        sweep.duration = 2


PAUSE = [(0, 0), (3, 0.6), (7, 0.6), (10, 1)]


@pytest.mark.parametrize(
    "schedule",
    [
        ([0, 3, 7, 10], [0, 0.6, 0.6, 1]),
        ([0, 0.3, 0.7, 1], [0, 0.6, 0.6, 1]),
        PAUSE,
        np.float32(PAUSE),
        pd.DataFrame(PAUSE, columns=["t", "s"]),
        tuple(pd.Series(column, index=[7, 3, 9, 5]) for column in zip(*PAUSE, strict=True)),
        make_interp_spline(*zip(*PAUSE, strict=True), k=1),
    ],
)
def test_a_schedule_with_its_own_times(schedule):
    driver, problem = -SparsePauliOp(["IX", "XI"]), -SparsePauliOp(["ZZ", "IZ"], [1, 0.1])
    sweep = Sweep.annealing(driver, problem, 10, schedule)
    assert evolve(sweep).fidelity == pytest.approx(0.703, abs=5e-4)
    np.testing.assert_allclose(sweep(10).to_matrix(), problem.to_matrix(), atol=1e-12)


def test_two_pairs_are_told_from_two_rows():
    for reverse in [(0, 1), (10, 0)], ([0, 10], [1, 0]), ([0, 1], [1, 0]):
        assert Sweep.annealing("X", "Z", 10, reverse).s(2.5) == pytest.approx(0.75)


GRID = np.linspace(-20, 20, 9)
SPLINES = [
    CubicSpline(GRID, GRID),
    PchipInterpolator(GRID, GRID),
    Akima1DInterpolator(GRID, GRID),
    make_interp_spline(GRID, GRID),
    UnivariateSpline(GRID, GRID),
    BPoly([[-20], [20]], [-20, 20]),
]


@pytest.mark.parametrize("spline", SPLINES)
def test_a_spline_is_never_extrapolated(spline):
    with pytest.raises(ValueError, match="from -20 to 20"):
        Sweep([X / 2, (Z / 2, spline)], 40)


@pytest.mark.parametrize("ramp", [lambda t: t, [-20, 20], ([-30, 25], [-30, 25]), t, *SPLINES])
def test_a_start_time(ramp):
    centred = Sweep([X / 2, (Z / 2, ramp)], 40, start=-20, time=t)
    shifted = Sweep([X / 2, (Z / 2, [-20, 20])], 40)
    result, expected = evolve(centred, num_points=3), evolve(shifted, num_points=3)
    np.testing.assert_allclose(result.states, expected.states, atol=2e-9)
    np.testing.assert_allclose(result.fidelities, expected.fidelities, atol=2e-9)
    assert result.times.tolist() == [-20, 0, 20] and result.duration == 40


SAMPLES = np.exp(1j * np.arange(7)) * np.arange(7) / 3


@pytest.mark.parametrize("form", [np.array, list, lambda f: CubicSpline(np.arange(7), f)])
@pytest.mark.parametrize("ladder", [RAISE, SparsePauliOp(["X", "Y"], [0.5, -0.5j])])
def test_complex_drives(form, ladder):
    adjoint = ladder.T if isinstance(ladder, np.ndarray) else ladder.adjoint()
    drive = Sweep(["Z", (ladder, form(SAMPLES)), (adjoint, form(SAMPLES.conj()))], 6)
    assert_same_run(drive, Sweep(["Z", ("X", form(SAMPLES.real)), ("Y", form(SAMPLES.imag))], 6))
    assert len(drive.terms) == 3


CIRCULAR = Sweep(["Z", ("X", np.cos), ("Y", np.sin)], 4)


@pytest.mark.parametrize(
    "terms",
    [
        ["Z", (RAISE, lambda t: np.exp(1j * t)), (RAISE.T, lambda t: np.exp(-1j * t))],
        ["Z", (RAISE, (1j * t).exp()), (RAISE.T, (-1j * t).exp())],
        [qutip.sigmaz(), [qutip.sigmax(), np.cos], [qutip.sigmay(), np.sin]],
        [aslinearoperator(Z), (aslinearoperator(X), np.cos), (sparse.csr_array(Y), t.sin())],
        lambda t: Z + np.cos(t) * X + np.sin(t) * Y,
        ["Z", lambda t: SparsePauliOp(["X", "Y"], [np.cos(t), np.sin(t)])],
        lambda t: qutip.Qobj(Z + np.cos(t) * X + np.sin(t) * Y),
    ],
)
def test_other_forms_of_the_same_drive(terms):
    assert_same_run(Sweep(terms, 4, time=t, resolution=0.01), CIRCULAR)


def test_a_matrix_function_with_a_narrow_pulse():
    sweep = Sweep(lambda t: 5 * np.pi * X if 70 <= t < 70.1 else 0 * X, 100)
    np.testing.assert_allclose(final(sweep), [0, -1j], atol=1e-9)


def test_a_large_linear_operator():
    levels = np.linspace(0, 3, 300) ** 0.5
    hopping = -(np.eye(300, k=1) + np.eye(300, k=-1))
    operator = LinearOperator((300, 300), lambda v: levels * v.ravel(), dtype=complex)
    free, dense = (
        Sweep.annealing(op, hopping + np.diag(levels), 3) for op in (operator, np.diag(levels))
    )
    assert_same_run(free, dense, initial_state=None, atol=1e-7)
    assert evolve(free).fidelity == pytest.approx(evolve(dense).fidelity, abs=1e-7)


def test_arithmetic():
    first, second = Sweep([("X", np.cos)], 4), Sweep([("Y", a * t.sin())], 4, time=t)
    total = sum([first, second]) + "Z"
    assert total.parameters == (a,)
    assert_same_run(total.assign_parameters([1]), CIRCULAR)
    assert_same_run((Z + 2 * first - second - first).assign_parameters([-1]), CIRCULAR)


def test_an_annealers_tables_along_a_pause():
    A, B = [2, 0.9, 0.3, 0.1, 0], lambda s: 0.1 + s**2
    sweep = Sweep.annealing("X", "Z", 10, PAUSE, A=A, B=B)
    times = np.linspace(0, 10, 97)
    s = np.interp(times, *zip(*PAUSE, strict=True))
    expected = np.transpose([np.interp(s, np.linspace(0, 1, 5), A), B(s)])
    np.testing.assert_allclose(sweep.coefficients(times), expected, atol=1e-12)
    np.testing.assert_allclose(sweep.s(times), s, atol=1e-14)


def test_the_tail_of_a_pulse_decides_the_first_state():
    tails = [("X", lambda t: np.exp(-((t - 8) ** 2))), ("Z", lambda t: np.exp(-((t - 9) ** 2)))]
    state = evolve(Sweep(tails, 17), times=[0])
    assert state.expectation("X") == pytest.approx(-1)


def test_parameters_are_assigned_in_steps():
    s, T = ParameterVector("s", 11), Parameter("T")
    sweep = Sweep([("X", s), ("Z", a * t)], T, time=t)
    assert sweep.parameters == (T, a, *s)
    partly = pickle.loads(pickle.dumps(sweep.assign_parameters({s: np.arange(11), "T": 2})))
    assert partly.parameters == (a,) and partly.duration == 2
    np.testing.assert_allclose(partly.assign_parameters([3]).coefficients(1), [5, 3])
    batch = sweep.assign_parameters({s: np.arange(11), T: [1, 2, 4], a: 3})
    assert batch.shape == (3,) and batch[1:].duration.tolist() == [2, 4]
    np.testing.assert_allclose(batch[-1].coefficients(1), [2.5, 3])


WINDOWS = {
    "gaussian": (lambda x: (-(x**2)).exp(), np.pi**0.5),
    "square": (lambda x: (1 + (1 - x**2).sign()) / 2, 2),
    "logistic": (lambda x: 1 / (1 + (x - 30).exp()) / (1 + (-x - 30).exp()), 60),
    "steep fraction": (lambda x: 1 / (1 + x**20), np.pi / 10 / np.sin(np.pi / 20)),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_narrow_pulses_in_expressions_are_found_in_every_sample(name):
    window, area = WINDOWS[name]
    rng = np.random.default_rng(0)
    centres, widths = rng.uniform(-50, 150, 24), 10 ** rng.uniform(-5, -2, 24)
    sweep = Sweep([("X", window((t - a) / b) / (area * b))], 100, time=t)
    result = evolve(sweep.assign_parameters({a: centres, b: widths}), initial_state="0")
    expected = np.where((centres > 0) & (centres < 100), np.cos(2), 1)
    np.testing.assert_allclose(result.expectation("Z"), expected, atol=1e-7)


@given(st.floats(-1e3, 1e3), st.floats(-9, 3))
def test_no_result_depends_on_the_origin_or_unit_of_time(offset, exponent):
    unit = 10**exponent
    drive = [Z / unit, (X / unit, lambda t: np.cos(t / unit - offset))]
    moved = Sweep(drive, 4 * unit, start=offset * unit)
    assert_same_run(moved, Sweep(["Z", ("X", np.cos)], 4))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Sweep([(RAISE, SAMPLES), (RAISE.T, SAMPLES)], 1), "add up to a Hermitian"),
        (lambda: Sweep([(RAISE, a), (RAISE.T, b)], 1), "add up to a Hermitian"),
        (lambda: Sweep(lambda t: X + t * RAISE, 1), "must be Hermitian"),
        (lambda: Sweep(lambda t: X if t < 0.5 else np.eye(3), 1), "changes shape"),
        (lambda: Sweep(lambda t: np.eye(300), 1), "list of"),
        (lambda: Sweep([aslinearoperator(np.eye(300, k=1))], 1), "Hermitian"),
        (lambda: Sweep([("X", np.cos)], a), "evenly spaced samples or an expression"),
        (lambda: Sweep([("X", [0, t])], 1, time=t), "must not hold the time"),
        (lambda: Sweep([("X", a)], 1, time="t"), "time must be the Parameter"),
        (lambda: Sweep([("X", a), ("Z", Parameter("a"))], 1), "both named 'a'"),
        (lambda: Sweep(["X"], a).assign_parameters([-1]), "duration"),
        (lambda: Sweep([("X", 1 / a)], 1).assign_parameters([0]), r"terms\[0\] must be finite"),
        (lambda: evolve(Sweep([("X", t)], 1)), "say so with time="),
        (lambda: Sweep([("X", a)], 1).assign_parameters({a: [1, 2]})(0), "not a batch"),
        (lambda: Sweep([("X", [0, 1])], 1)(2), "from 0 to 1"),
        (lambda: Sweep(["X"], 1) + Sweep(["X"], 2), "same start and duration"),
        (lambda: Sweep.annealing("X", "Z", 10, ([0, 5], [0, 1])), "span 0 to 10"),
        (lambda: Sweep.annealing("X", "Z", 10, CubicSpline([0, 5], [0, 1])), "from 0 to 5"),
        (lambda: Sweep.annealing("X", "Z", 10, [0, 2], A=[1, 0.2, 0]), "stay from 0 to 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
