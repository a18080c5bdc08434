"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RESULTS_DIRECTORY = ROOT / "benchmarks" / "results"
CLI = [sys.executable, "-m", "breakout_tf"]
PEERS_PYTHON = ROOT / ".venv-peers" / ("Scripts" if os.name == "nt" else "bin") / "python"


def run_command(*command: object) -> str:
    """Its standard output."""
    return subprocess.check_output([*map(str, command)], text=True)


def write_results(name: str, results: dict[str, Any]) -> None:
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in results.items()]
    (RESULTS_DIRECTORY / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(*(line[:250] for line in lines), sep="\n")


def run_in_notebook(code: str) -> str:
    """Run `code` in a Jupyter kernel, where the live plot is on, and return what it prints."""
    import nbclient
    from nbformat.v4 import new_code_cell, new_notebook

    notebook = nbclient.execute(new_notebook(cells=[new_code_cell(code)]))
    return "".join(out.text for out in notebook.cells[0].outputs if out.get("name") == "stdout")


def install_peers() -> None:
    if not PEERS_PYTHON.exists():
        venv.create(PEERS_PYTHON.parents[1], with_pip=True)
    pip = PEERS_PYTHON, "-m", "pip", "install"
    run_command(*pip, "-r", ROOT / "benchmarks" / "peers-requirements.txt")
    run_command(*pip, "--no-deps", "--editable", ROOT)  # The simulator needs no TensorFlow.


def run_peer(name: str, seconds: float, games: int) -> dict:
    output = run_command(PEERS_PYTHON, ROOT / "benchmarks" / "peers.py", name, seconds, games)
    return json.loads(output.splitlines()[-1])
