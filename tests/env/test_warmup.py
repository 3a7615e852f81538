"""`warmup`, with a job that stores shapes as MIOpen does: only in a searching mode."""

import shutil
import unittest

from sandbox import SAMPLES, SandboxTest

JOB = """#!/bin/sh
echo "$*" >> calls
[ -e "fail-$1" ] && echo "no memory for $1" >&2 && exit 3
[ "$MIOPEN_FIND_MODE" = 2 ] || echo "shape-$1=solver" >> .config/miopen/gfx1151_20.HIP.3.ufdb.txt
"""


class Warmup(SandboxTest):
    def setUp(self) -> None:
        super().setUp()
        (self.home / "job").write_text(JOB)
        (self.home / "job").chmod(0o755)
        self.cache = self.home / ".config/miopen"
        self.database = self.cache / "gfx1151_20.HIP.3.ufdb.txt"
        self.env["MIOPEN_FIND_MODE"] = "2"

    def warm(self, *options: str, status: int = 0) -> str:
        return self.doctor(
            "warmup", "--range", "1:4", *options, "--", "./job", "{n}", status=status
        )

    def calls(self) -> str:
        return " ".join((self.home / "calls").read_text().split())

    def test_resumes_after_a_failure_and_only_then_suggests_mode_2(self) -> None:
        (self.home / "fail-3").touch()
        report = self.warm(status=1)
        self.assertIn("no memory for 3", report)
        self.assertNotIn("MIOPEN_FIND_MODE=2", report)
        (self.home / "fail-3").unlink()
        report = self.warm()
        self.assertEqual(self.calls(), "1 2 3 3 4")
        self.assertIn("gained 2 shapes", report)
        self.assertIn("export MIOPEN_FIND_MODE=2", report)

    def test_keeps_going_when_asked(self) -> None:
        (self.home / "fail-2").touch()
        self.assertIn("3 done, 0 done earlier, 1 left", self.warm("--keep-going", status=1))

    def test_starts_again_when_asked_or_when_the_cache_is_gone(self) -> None:
        self.warm()
        self.warm("--restart")
        self.database.unlink()
        self.warm()
        self.assertEqual(self.calls(), " ".join(["1 2 3 4"] * 3))

    def test_runs_once_with_its_arguments_untouched(self) -> None:
        self.doctor("warmup", "--", "./job", "[a,b]", "--range", "$HOME", "check")
        self.assertEqual(self.calls(), "[a,b] --range $HOME check")

    def test_a_cache_that_stays_cold_is_no_success(self) -> None:
        self.assertNotIn("MIOPEN_FIND_MODE=2", self.doctor("warmup", "--", "true", status=1))

    def test_opens_stored_progress_and_refuses_a_newer_version(self) -> None:
        self.cache.mkdir(parents=True)
        self.database.write_text("shape-1=solver\nshape-2=solver\n")
        state = self.cache / "rocm-doctor-warmup.json"
        shutil.copy(SAMPLES / "warmup-v1.json", state)
        self.warm()
        self.assertEqual(self.calls(), "3 4")
        state.write_text('{"version": 2}')
        self.assertIn("newer rocm-doctor", self.warm(status=2))

    def test_bad_usage_names_its_cause(self) -> None:
        self.assertIn("--range", self.doctor("warmup", "--", "./job", "{n}", status=2))
        self.assertIn("{n}", self.doctor("warmup", "--range", "1:2", "--", "./job", status=2))
        self.assertIn("could not be started", self.doctor("warmup", "--", "./absent", status=2))


if __name__ == "__main__":
    unittest.main()
