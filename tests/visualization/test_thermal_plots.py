"""The data that the thermal plots draw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qiskit_adiabatic.thermal import (
    HermiteBasis,
    Particle,
    fit_qml,
    fit_qvi,
    sample_paths,
    thermodynamics,
)
from qiskit_adiabatic.visualization.thermal import (
    plot_coefficients,
    plot_eigenstates,
    plot_thermodynamics,
)

WELL = Particle(lambda x: x * x / 2 + 3)


def test_each_state_stands_at_its_level():
    state = fit_qvi(WELL, 1)
    *curves, potential = plot_eigenstates(state, WELL, num_states=3).lines
    x = potential.get_xdata()
    assert 3 < x[-1] < 6
    assert_allclose(potential.get_ydata(), WELL.potential(x))
    drawn = np.array([curve.get_ydata() for curve in curves]) - [[3.5], [4.5], [5.5]]
    waves = state.wavefunctions(x)[:3]
    assert_allclose(drawn / abs(drawn).max(), waves / abs(waves).max(), atol=1e-8)


def test_a_sampled_state_is_placed_in_its_potential():
    state = fit_qml(sample_paths(WELL, 1, num_paths=20_000, seed=0))
    curves = plot_eigenstates(state, WELL, num_states=2).lines[:2]
    assert_allclose([curve.get_ydata()[0] for curve in curves], [3.5, 4.5], atol=0.15)


def test_each_state_of_a_plane_has_a_panel():
    plane = Particle(lambda x, y: x * x / 2 + 2 * y * y, dim=2)
    state = fit_qvi(plane, 0, num_states=2)
    panels = plot_eigenstates(state, plane)
    assert [panel.get_title() for panel in panels] == ["E = 1.5", "E = 2.5"]
    image = panels[1].collections[0]
    assert_allclose(image.get_array(), state.wavefunctions(image.get_coordinates().data)[1])


def test_coefficients():
    state = fit_qvi(WELL, 1, basis=HermiteBasis(30))
    assert_allclose(plot_coefficients(state).images[0].get_array(), abs(state.vectors.T))


def test_curves_are_drawn_in_order_with_their_errors():
    curve = thermodynamics(WELL, [2, 1, 3], observables=np.square, tolerance=1e-3)
    panels = plot_thermodynamics(curve, ["entropy", 0], label="well")
    assert_allclose(panels[0].lines[0].get_xydata().T, [[1, 2, 3], curve.entropy[[1, 0, 2]]])
    assert_allclose(panels[1].lines[0].get_ydata(), np.sort(curve.expectations[0]))
    band = panels[0].collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(band.max(), curve.entropy[2] + 2 * curve.errors.entropy[2])
    with pytest.raises(ValueError, match="quantities"):
        plot_thermodynamics(curve, "pressure")
