from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
TEST_BUDGET = "MINUTES, STEPS, WARMUP, GAMES, SEEDS = 0.05, 4_096, 3_900, 1, 1"


def has_image(cell):
    bundles = [output.get("data", {}) for output in cell.get("outputs", [])]
    return any("image/png" in data or "base64," in data.get("text/html", "") for data in bundles)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs_in_a_fresh_kernel_and_an_empty_directory(path):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if "budget" in cell.metadata.get("tags", []):
            cell.source = TEST_BUDGET
    nbclient.execute(notebook, timeout=600)
    assert has_image(notebook.cells[2])
    for cell in notebook.cells:
        if cell.source.endswith(".train()"):  # The live plot updates one output in place.
            assert sum(output.output_type == "display_data" for output in cell.outputs) == 1


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_committed_outputs_are_complete_and_small(path):
    cells = nbformat.read(path, as_version=4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert all(output.output_type != "error" for cell in code for output in cell.outputs)
    assert path.stat().st_size < 1.5e6 and has_image(cells[2])
    assert "Running time" in cells[0].source and any("Solution" in cell.source for cell in cells)
    assert cells[1].source == nbformat.read(NOTEBOOKS[0], as_version=4).cells[1].source
