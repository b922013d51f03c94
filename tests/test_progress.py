from qiskit_adiabatic import _progress


def test_a_bar_appears_only_for_long_work_and_only_if_asked(capsys, monkeypatch):
    def shown(show):
        with _progress.progress_bar(4.0, "Sweeping", show) as bar:
            bar.update(1.0)
        return capsys.readouterr().err

    assert shown(True) == ""
    monkeypatch.setattr(_progress, "_DELAY", 0)
    assert shown(False) == ""
    assert "Sweeping:  25%" in shown(True)
