import re

import pytest
from matplotlib.image import imread

from qiskit_adiabatic import AdiabaticClassifier
from qiskit_adiabatic.__main__ import main
from qiskit_adiabatic.visualization import plot_decision_regions


def test_the_main_job_reports_and_draws(tmp_path, capsys):
    main(["--figures", str(tmp_path / "figures")])
    text = capsys.readouterr().out
    assert float(re.findall(r"accuracy at g = 20 +([\d.]+)%", text)[1]) > 92.5
    assert "-2.338011" in text
    assert float(re.findall(r"trapezoid action +([\d.]+)", text)[0]) == pytest.approx(
        1.5715, abs=0.01
    )
    pictures = [imread(path) for path in (tmp_path / "figures").iterdir()]
    assert len(pictures) == 14 and all(picture.std() > 0.05 for picture in pictures)


def test_decision_regions_mark_misses_and_keep_labels_as_text():
    X, y = [[0, 0], [0, 1], [5, 0], [5, 1]], ["_low", "_low", r"$\high$", r"$\high$"]
    model = AdiabaticClassifier(random_state=0).fit(X, y)
    ax = plot_decision_regions(model, X, y, y[:3] + y[:1])
    ax.figure.canvas.draw()
    assert ax.collections[-1].get_offsets().tolist() == [[5, 1]]
    assert len(ax.get_legend().texts) == 3
