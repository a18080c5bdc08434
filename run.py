"""Run a command in the project's own environment, which is created on first use.

python3 run.py train --minutes 5    any breakout-tf command
python3 run.py notebooks            JupyterLab
python3 run.py test                 the tests; other arguments go to pytest
python3 run.py test-colab           the tests on Colab's Python and package versions
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
COLAB_CONSTRAINTS = ROOT / "tests" / "colab-constraints.txt"
COLAB_PYTHON = "3.13"
PYTHON = (ROOT / ".python-version").read_text().strip()
PYTEST = ["pytest", "--numprocesses", "auto", "--maxprocesses", "4"]


def find_python(*versions: str) -> str:
    """This Python if it is one of `versions`, or else the first of them on the PATH."""
    if f"{sys.version_info.major}.{sys.version_info.minor}" in versions:
        return sys.executable
    executable = next(
        filter(None, (shutil.which(f"python{version}") for version in versions)), None
    )
    return executable or sys.exit(
        f"This needs Python {' or '.join(versions)}. Install it and retry."
    )


def prepare_environment(name: str, *versions: str, preinstalled: Path | None = None) -> Path:
    """The Python of the environment `name`, with the project installed."""
    directory = ROOT / name
    python = directory / ("Scripts" if os.name == "nt" else "bin") / "python"
    stamp_file = directory / "installed"
    requirements = b"".join(
        (ROOT / file).read_bytes() for file in ("requirements.txt", "pyproject.toml")
    )
    if stamp_file.exists() and stamp_file.read_bytes() == requirements:
        return python

    def run_pip(*arguments: object) -> str:
        return subprocess.check_output([python, "-m", "pip", *map(str, arguments)], text=True)

    base_python = find_python(*versions)
    print(f"Installing into {directory}. This takes a few minutes, once.", file=sys.stderr)
    subprocess.check_call([base_python, "-m", "venv", "--clear", directory], cwd=ROOT)
    if preinstalled:
        run_pip("install", "-r", preinstalled)
    initial_packages = set(run_pip("freeze").splitlines())
    run_pip("install", "--editable", f"{ROOT}[dev]")
    if changed := initial_packages - set(run_pip("freeze").splitlines()):
        sys.exit(f"Installing the project changed: {', '.join(sorted(changed))}")
    stamp_file.write_bytes(requirements)
    return python


def main(command: str = "--help", *arguments: str) -> int:
    if command == "test-colab":
        python = prepare_environment(".venv-colab", COLAB_PYTHON, preinstalled=COLAB_CONSTRAINTS)
    else:
        python = prepare_environment(".venv", PYTHON, COLAB_PYTHON)
    modules = {"test": PYTEST, "test-colab": PYTEST, "notebooks": ["jupyterlab", "notebooks"]}
    command_line = [str(python), "-m", *modules.get(command, ["breakout_tf", command]), *arguments]
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    if command in modules:
        os.chdir(ROOT)
    if os.name != "nt":
        os.execv(python, command_line)  # Signals then reach the trainer itself.
    signal.signal(signal.SIGINT, lambda *_: None)  # The child gets Ctrl-C too, and saves first.
    return subprocess.call(command_line)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the cause is above.")
