"""Runs the built rocm-doctor as a user would."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ROCM_DOCTOR_BIN", SOURCE / "build/bin"))
PROGRAM = BIN / "rocm-doctor"
SKIPPED = 77  # CMakeLists.txt tells ctest so


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped"):
        session.exitstatus = SKIPPED


def run(*command, code=0, env=None, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        env={k: v for k, v in (os.environ | (env or {})).items() if v is not None},
        check=False,
        **({"stdin": subprocess.DEVNULL} if "input" not in options else {}) | options,
    )
    assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def doctor(*arguments, **options):
    return run(PROGRAM, *arguments, **options)


def report(*arguments, **options):
    return json.loads(doctor(*arguments, "--json", **options).stdout)


def faults(document):
    return [f["id"] for f in document["findings"] if f["severity"] != "note"]


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture
def edited(tmp_path):
    """Writes a copy of an example machine, after `change` has had its reads."""

    def write(name, change, file="machine.json"):
        snapshot = json.loads((SOURCE / f"doctor/demos/{name}.json").read_text())
        change(snapshot["reads"])
        (tmp_path / file).write_text(json.dumps(snapshot))
        return tmp_path / file

    return write


@pytest.fixture
def fake_python(tmp_path):
    """Makes an environment with a CPU torch whose interpreter is a shell script."""

    def make(script, name="venv"):
        torch = tmp_path / name / "lib/python3.12/site-packages/torch"
        torch.mkdir(parents=True)
        (torch / "version.py").write_text("__version__ = '2.13.0+cpu'\n")
        (tmp_path / name / "pyvenv.cfg").write_text("version = 3.12.1\n")
        python = tmp_path / name / "bin/python"
        python.parent.mkdir()
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
        return tmp_path / name

    return make
