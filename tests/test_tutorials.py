from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "tutorials").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_tutorial_runs_and_has_its_outputs_saved(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs and all(output.get("name") != "stderr" for output in outputs)
    assert path.name in (ROOT / "docs" / "tutorial_index.md").read_text("utf-8")
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
