import re

import pytest

from qiskit_adiabatic.__main__ import main


def figures_after(label, text):
    """Return our figure in each row that has this label."""
    return [float(figure) for figure in re.findall(rf"^  {label}  +([\d.]+)", text, re.MULTILINE)]


def test_the_main_job_reports_and_draws(tmp_path, capsys):
    main(["--figures", str(tmp_path / "figures")])
    text = capsys.readouterr().out
    assert figures_after("held-out accuracy at g = 20", text)[1] > 92.5
    assert figures_after("held-out accuracy", text)[1] > 95
    assert max(figures_after("mean duration", text)) <= 20
    assert "-2.338011" in text
    assert figures_after("trapezoid action", text) == [pytest.approx(1.5715, abs=0.01)]
    names = {path.name for path in (tmp_path / "figures").iterdir()}
    assert len(names) == 18 and {"circle_accuracy.png", "qml_gaps.png"} <= names
