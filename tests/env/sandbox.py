"""Runs rocm-doctor in a throw-away home."""

from __future__ import annotations

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"


class SandboxTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.home = Path(scratch.name).resolve()
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}

    def run_here(self, *command: object, status: int | None = 0, answer: str = "") -> str:
        """Returns both streams, with white space folded."""
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.home,
            env=self.env,
            input=answer,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if status is not None:
            self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.status, self.stdout = done.returncode, done.stdout
        return " ".join((done.stdout + done.stderr).split())

    def doctor(self, *arguments: object, status: int | None = 0, answer: str = "") -> str:
        return self.run_here(os.environ["ROCM_DOCTOR"], *arguments, status=status, answer=answer)
