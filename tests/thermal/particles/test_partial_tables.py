import numpy as np
import pandas as pd
import pytest

from qiskit_adiabatic.thermal import Particle, fit_qvi


@pytest.mark.parametrize(("last", "period"), [(120, 2 * np.pi), (180, 2 * np.pi), (355, 360)])
def test_no_potential_is_invented_where_a_table_leaves_out_part_of_a_ring(last, period):
    angles = np.radians(np.arange(0, last + 1, 5))
    with pytest.raises(ValueError, match="spans only"):
        Particle.from_table(angles, 1 - np.cos(3 * angles), period=period)


def test_a_table_may_be_two_frames_of_one_column():
    frame = pd.DataFrame({"x": np.linspace(-8, 8, 33)}).eval("V = x**2 / 2")
    particle = Particle.from_table(frame[["x"]], frame[["V"]])
    assert fit_qvi(particle, 0).energy == pytest.approx(0.5, abs=1e-9)
