"""`setup` with the real uv and pip, against loopback indexes."""

import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

import indexes
from sandbox import SandboxTest

STABLE = "2.14.0+rocm10.1.0"


class SetupTest(SandboxTest):
    installer = "uv"

    @classmethod
    def setUpClass(cls) -> None:
        root = tempfile.TemporaryDirectory()
        cls.addClassCleanup(root.cleanup)
        indexes.fill(Path(root.name))
        server = indexes.serve(Path(root.name))
        cls.addClassCleanup(server.server_close)
        cls.addClassCleanup(server.shutdown)
        cls.url = f"http://127.0.0.1:{server.server_port}"

    def setUp(self) -> None:
        super().setUp()
        tools = self.home / "tools"
        tools.mkdir()
        (tools / "python3").symlink_to(os.path.realpath(sys.executable))
        for name in ["sh", "env", "grep", "basename"] + ["uv"] * (self.installer == "uv"):
            path = shutil.which(name)
            self.assertIsNotNone(path, f"these tests need {name} on PATH")
            (tools / name).symlink_to(str(path))
        general = f"{self.url}/general"
        self.env |= {
            "PATH": str(tools),
            "UV_DEFAULT_INDEX": general,
            "UV_NO_CONFIG": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "PIP_INDEX_URL": general,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        self.venv = self.home / "my venv"

    def setup(self, index: str, *more: str, status: int = 0, channel: str = "multi-arch") -> str:
        options = ["--venv", self.venv, "--channel", channel, "--index-url", f"{self.url}/{index}"]
        return self.doctor("setup", "--no-check", *options, *more, status=status)

    def version(self, module: str) -> str:
        code = f"import {module}; print({module}.__version__)"
        return self.run_here(self.venv / "bin/python", "-c", code)

    def check_the_traps(self) -> None:
        # The user's own settings make the general index an equal.
        self.env["UV_EXTRA_INDEX_URL"] = self.env["PIP_EXTRA_INDEX_URL"] = f"{self.url}/general"
        self.setup("stable", "--with", "peft")
        self.assertEqual(self.version("torch"), STABLE)
        self.assertEqual(self.version("amd_torch_device_all"), STABLE)
        self.assertEqual(self.version("peft"), "1.0")

        install = "uv pip install" if self.installer == "uv" else "python -m pip install"
        refusal = self.run_here("sh", "-c", f". 'my venv/bin/activate'; ! {install} greedy")
        self.assertIn(STABLE, refusal)

        del self.env["UV_EXTRA_INDEX_URL"], self.env["PIP_EXTRA_INDEX_URL"]
        self.setup("nightly", channel="per-family-nightly")
        self.assertEqual(self.version("torch"), f"2.10.0+rocm{indexes.NIGHTLY}")
        self.assertEqual(self.version("rocm"), indexes.NIGHTLY)
        self.assertEqual(self.version("triton"), f"3.6.0+rocm{indexes.NIGHTLY}")
        self.assertEqual(self.version("filelock"), "3.0")


class WithPip(SetupTest):
    installer = "pip"

    def test_avoids_the_traps(self) -> None:
        self.check_the_traps()


class WithUv(SetupTest):
    def test_avoids_the_traps(self) -> None:
        self.check_the_traps()

    def test_the_trap_is_real(self) -> None:
        self.run_here("uv", "venv", self.venv)
        both = "--extra-index-url", f"{self.url}/stable", "--index-strategy", "unsafe-best-match"
        self.run_here("uv", "pip", "install", "--python", self.venv, *both, "torch")
        self.assertEqual(self.version("torch"), "2.15.0")
        self.setup("stable")
        self.assertEqual(self.version("torch"), STABLE)

    def test_chooses_a_rocm_release_and_does_not_repeat_itself(self) -> None:
        self.setup("stable", "--rocm", "10.0")
        self.assertEqual(self.version("torch"), "2.13.0+rocm10.0.0")
        self.assertIn("installed already", self.setup("stable", "--rocm", "10.0"))
        script = ". 'my venv/bin/activate'; deactivate; echo ${UV_CONSTRAINT-unset}"
        self.assertEqual(self.run_here("sh", "-c", script), "unset")

    def test_a_failure_leaves_the_old_environment_as_it_was(self) -> None:
        def contents() -> dict[Path, bytes]:
            paths = self.venv.rglob("*")
            return {p: p.read_bytes() for p in paths if p.is_file() and p.suffix != ".pyc"}

        self.setup("stable")
        before = contents()
        for index, cause in [
            ("absent", "exited with status"),
            ("general", "not built for ROCm"),
            ("decoy", "placeholder"),
            ("crashing", "`import torch` exited"),
        ]:
            with self.subTest(index):
                self.assertIn(cause, self.setup(index, status=1))
                self.assertEqual(contents(), before)

    def test_a_setup_that_was_killed_is_taken_back_by_the_next(self) -> None:
        self.setup("stable")
        uv = self.home / "tools/uv"
        real = uv.resolve()
        uv.unlink()
        uv.write_text(f'#!/bin/sh\n"{real}" "$@"\nkill -9 $PPID\n')
        uv.chmod(0o755)
        self.setup("stable", "--rocm", "10.0", status=-9)
        self.assertIn("cut short", self.setup("stable"))
        self.assertEqual(self.version("torch"), STABLE)

    def test_a_failed_new_environment_leaves_nothing_and_a_full_folder_is_refused(self) -> None:
        self.setup("absent", status=1)
        self.assertFalse(self.venv.exists())
        self.venv.mkdir()
        (self.venv / "thesis.txt").write_text("mine")
        self.assertIn("neither a Python environment", self.setup("stable", status=2))
        self.assertEqual(os.listdir(self.venv), ["thesis.txt"])

    def test_ends_by_running_the_doctor(self) -> None:
        options = "--venv", self.venv, "--channel", "cpu", "--index-url", f"{self.url}/general"
        report = self.doctor("setup", *options, status=None)
        self.assertIn("2.15.0", report.split("Installed in")[1].split("Make the environment")[0])
        self.assertNotEqual(self.status, 0, "a torch with no code in it cannot pass")

    def test_a_dry_run_changes_nothing_and_can_be_pasted(self) -> None:
        self.setup("nightly", "--dry-run", channel="per-family-nightly")
        self.assertFalse(self.venv.exists())
        self.run_here("sh", "-ec", self.stdout)
        self.assertEqual(self.version("triton"), f"3.6.0+rocm{indexes.NIGHTLY}")


if __name__ == "__main__":
    unittest.main()
