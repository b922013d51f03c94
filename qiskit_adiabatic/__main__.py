"""Rerun the experiments of the two papers, and print our figures beside theirs."""

import argparse
import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from qiskit_aer.primitives import SamplerV2

from . import AdiabaticClassifier, ConstantSpeed, evolve, thermal
from . import visualization as plots
from .exceptions import AdiabaticWarning
from .learning import make_circle, make_interval, paper_track
from .visualization._axes import pyplot

Figures = Iterator[tuple[str, Callable[[], Any]]]  # each one's name, and how to draw it
Samples = tuple[np.ndarray, np.ndarray]  # features and labels


class Task(NamedTuple):
    """A task of "Adiabatic quantum learning", and the accuracies that it reports."""

    name: str
    make: Callable[..., Samples]
    num_samples: int
    training_accuracy: str
    accuracy: str  # at g = 20


TASKS = (
    Task("interval", make_interval, 20, training_accuracy="95%", accuracy="94%"),
    Task("circle", make_circle, 200, training_accuracy="91.5%", accuracy="92.5%"),
)
NUM_HELD_OUT = 1000
WELL = thermal.Particle(lambda x: x**4 / 16 - x**2 / 2 - x)
FOURIER = thermal.FourierBasis(41, center=0, width=20)
FAMILIES: dict[str, dict[str, Any]] = {
    "superposition": {"flow": None},
    "with a flow": {},
    "flow alone": {"superposition": False},
}


def _row(name: str, *cells: str) -> None:
    print(f"  {name:<44}" + "".join(f"{cell:>18}" for cell in cells))


def learning() -> Figures:
    """Train the paper's circuit and a short protocol on each of its tasks, and verify both."""
    for task in TASKS:
        training = task.make(task.num_samples, seed=0)
        held_out = task.make(NUM_HELD_OUT, seed=1)
        print(f"\nThe {task.name}: {task.num_samples} training and {NUM_HELD_OUT} held-out samples")
        papers = AdiabaticClassifier(encoding="fixed", random_state=0).fit(*training)
        yield from _papers_protocol(task, papers, training, held_out)
        yield from _short_protocol(task, papers, training, held_out)


def _accuracy(predictions: np.ndarray, y: np.ndarray) -> str:
    return f"{np.mean(predictions == y):.1%}"


def _papers_protocol(
    task: Task, model: AdiabaticClassifier, training: Samples, held_out: Samples
) -> Figures:
    """Score the paper's circuit exactly, on Aer, and at g = 20."""
    X, y = held_out
    timing = ConstantSpeed(g=20)
    report = model.verify(X, timing)
    on_aer = copy.copy(model).set_params(primitive=SamplerV2(default_shots=1024, seed=0))
    published = evolve(paper_track(task.name, X), timing).expectation("Z") > 0
    _row("the paper's circuit, with 9 weights", "ours", "paper")
    _row("training accuracy", f"{model.score(*training):.1%}", task.training_accuracy)
    _row("held-out accuracy, ideal", _accuracy(model.predict(X), y))
    _row("held-out accuracy on Aer, 1024 shots", _accuracy(on_aer.predict(X), y))
    _row("held-out accuracy at g = 20", _accuracy(report.predictions, y), task.accuracy)
    _row("the same with the paper's weights", _accuracy(published, y), task.accuracy)
    _row("mean final fidelity at g = 20", f"{report.fidelity.mean():.2%}", "about 99.9%")

    track = model.track(X)[0]
    run = evolve(track, timing, num_points=3000)
    feature = X if X.shape[1] == 1 else None
    regions = partial(plots.plot_decision_regions, model, X, y, report.predictions)
    yield f"{task.name}_track", partial(plots.plot_track, track, timing)
    yield f"{task.name}_regions", regions
    yield f"{task.name}_outputs", partial(plots.plot_verification, report, feature)
    yield f"{task.name}_fidelity", partial(plots.plot_fidelity, run)


def _short_protocol(
    task: Task, papers: AdiabaticClassifier, training: Samples, held_out: Samples
) -> Figures:
    """Train through the dynamics at g = 3, and set that beside the paper's published protocol."""
    X, y = held_out
    timing = ConstantSpeed(g=3)
    model = AdiabaticClassifier(timing=timing, max_duration=20, train_axes=True, random_state=0)
    report = model.fit(*training).verify(X)
    published = evolve(paper_track(task.name, X), ConstantSpeed(g=20))
    published_accuracy = _accuracy(published.expectation("Z") > 0, y)
    _row("trained through the dynamics", "ours, g = 3", "paper's, g = 20")
    _row("held-out accuracy", _accuracy(report.predictions, y), published_accuracy)
    _row("mean duration", f"{report.duration.mean():.1f}", f"{published.duration.mean():.1f}")
    _row("mean final fidelity", f"{report.fidelity.mean():.2%}", f"{published.fidelity.mean():.2%}")

    def accuracy_against_duration() -> Any:
        ideal = [papers.verify(X, ConstantSpeed(g)) for g in np.geomspace(1, 100, 15)]
        curves = {"the paper's circuit, trained ideally": ideal, "trained at g = 3": [report]}
        return plots.plot_accuracy(curves, y)

    yield f"{task.name}_accuracy", accuracy_against_duration
    yield f"{task.name}_fields", partial(plots.plot_control_fields, model.track(X)[0], timing)


def _families(fit: Callable[..., thermal.ThermalState]) -> dict[str, thermal.ThermalState]:
    """Fit ten levels with the paper's 11 Hermite functions, in each of its three families."""
    with warnings.catch_warnings(
        action="ignore", category=AdiabaticWarning
    ):  # We print the errors.
        return {
            name: fit(num_states=10, basis=thermal.HermiteBasis(11), **family)
            for name, family in FAMILIES.items()
        }


def qvi() -> Figures:
    """Find the thermal state of the paper's well by variational inference."""
    state = thermal.fit_qvi(WELL, temperature=3.0)
    print("\nQVI on the well x^4/16 - x^2/2 - x at T = 3")
    print("  levels:", *(f"{level:.6f}" for level in state.energies[:10]))
    _row("free energy", f"{state.free_energy:.10f}")
    fits = _families(partial(thermal.fit_qvi, WELL, 3.0))
    with warnings.catch_warnings(action="ignore", category=AdiabaticWarning):
        settings: dict[str, Any] = {"num_states": 10, "basis": FOURIER, "flow": None}
        exact = thermal.fit_qvi(WELL, 3.0, **settings)
        adam = thermal.fit_qvi(WELL, 3.0, method="adam", c_perp=1000, **settings)
    _row("largest error in ten levels", "ours", "paper")
    error = abs(adam.energies - exact.energies).max()
    _row("Adam against diagonalising its 41 modes", f"{error:.1e}", "1e-5")
    for name, fit in {"41 Fourier modes": exact, **fits}.items():
        label = name if fit is exact else f"11 Hermite functions, {name}"
        _row(label, f"{abs(fit.energies - state.energies[:10]).max():.1e}")
    yield "qvi_eigenstates", partial(plots.plot_eigenstates, state, WELL)
    yield "qvi_coefficients", partial(plots.plot_coefficients, fits["superposition"])
    yield "qvi_coefficients_flow", partial(plots.plot_coefficients, fits["with a flow"])


def qml() -> Figures:
    """Find the well's gaps from sampled paths, by maximum likelihood and by the lattice fit."""
    state = thermal.fit_qvi(WELL, temperature=3.0)
    paths = thermal.sample_paths(WELL, temperature=3.0, num_paths=5 * 10**6, seed=0)
    fits = _families(partial(thermal.fit_qml, paths))
    print("\nQML on the same well, from 5e6 paths (the paper used 1e8)")
    _row("largest relative error in nine gaps", "ours", "paper")
    ranks = ["", "better", "best", "worst"]
    automatic = {"automatic basis": thermal.fit_qml(paths, num_states=10)}
    for (name, fit), rank in zip((automatic | fits).items(), ranks, strict=True):
        label = f"11 Hermite functions, {name}" if rank else name
        _row(label, f"{abs(fit.gaps / state.gaps[:9] - 1).max():.2%}", rank)
    _row(f"lattice gap (true: {state.gaps[0]:.4f})", "ours", "paper")
    for action, paper in ("midpoint", "1.58 +- 0.01"), ("trapezoid", ""):
        rings = thermal.sample_paths(
            WELL, 0.1, periodic=True, num_slices=160, action=action, seed=0
        )
        lattice = thermal.fit_lattice_gap(rings)
        _row(f"{action} action", f"{lattice.gap:.4f} +- {lattice.error:.4f}", paper)
    x = np.linspace(-5.5, 6, 300)
    yield "qml_state", partial(plots.plot_state_comparison, {"QVI": state, **fits}, 8, x)
    yield "qml_gaps", partial(plots.plot_gap_comparison, {**fits, "lattice": lattice}, state)
    yield "lattice_correlator", partial(plots.plot_correlator, lattice)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the experiments that the command line names."""
    experiments = {function.__name__: function for function in (learning, qvi, qml)}
    parser = argparse.ArgumentParser("python -m qiskit_adiabatic", description=__doc__)
    parser.add_argument("experiment", nargs="?", choices=experiments, help="default: all")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="draw the figures into DIR")
    options = parser.parse_args(arguments)
    if options.figures:
        try:
            pyplot().switch_backend("agg")
            options.figures.mkdir(parents=True, exist_ok=True)
        except (ImportError, OSError) as error:
            parser.error(f"--figures: {error}")
    for experiment in [options.experiment] if options.experiment else experiments:
        for name, draw in experiments[experiment]():
            if options.figures:
                draw().figure.savefig(options.figures / f"{name}.png", dpi=120)
                pyplot().close()


if __name__ == "__main__":
    main()
