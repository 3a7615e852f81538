"""Each output format, held to its real consumer, with hostile text from a stranger's snapshot."""

import json
import re
import shutil

import jsonschema
import junitparser
import pytest
from conftest import BIN, SOURCE, doctor, report, run, tool

HOSTILE = "\x1b[2J\n::error::x %0A ##[group] <b>&\"' | `id` $(touch pwned); @you \\ ]]> \x9b"
FORMATS = ["text", "json", "markdown", "github", "junit", "prometheus"]


@pytest.fixture
def hostile(edited):
    """A machine with that text in its names, a path, a variable and a version."""

    def poison(reads):
        name = HOSTILE.replace("/", "")
        reads["identity"]["process"].update(user=name, groups=[1000])
        reads["group"] = {"109": {"name": name, "lists_user": False}}
        reads["variable"]["HSA_OVERRIDE_GFX_VERSION"] = HOSTILE
        reads["file"]["/proc/sys/kernel/osrelease"] = "6.19 " + HOSTILE
        reads["file"]["/proc/cmdline"] = "amdgpu.gttsize=" + "".join(HOSTILE.split())
        info = {"name": HOSTILE, "integrated": True, "vram_bytes": 1, "gtt_bytes": 1 << 36}
        reads["drm"] = {"/dev/dri/renderD128": info | {"mes_version": 0}}

    path = edited("cuda-wheel", poison)
    snapshot = json.loads(path.read_text().replace("/work/", "/$(touch pwned) '`id`/"))
    del snapshot["reads"]["open"]["/dev/kfd"]
    snapshot["failures"]["open"] = {"/dev/kfd": "EACCES"}
    path.write_text(json.dumps(snapshot))
    return path


def rendered(snapshot, name, **options):
    return doctor("check", "--from", snapshot, "-v", "--format", name, code=1, **options).stdout


@pytest.mark.parametrize("name", FORMATS)
def test_no_control_code_gets_through(hostile, name):
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", rendered(hostile, name))


def test_suggested_commands_run_nothing_of_the_snapshots(hostile, tmp_path):
    findings = report("check", "--from", hostile, code=1)["findings"]
    commands = [command for finding in findings for command in finding["fix"]["commands"]]
    assert sum("pwned" in command for command in commands) >= 3
    # No command can be found, so only the shell's own expansions could call touch.
    harness = 'PATH=/none; touch() { : > "$1"; }; command_not_found_handle() { :; }\n'
    run("bash", "-c", harness + "\n".join(commands) + "\ntrue", cwd=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_every_report_fits_the_schema(hostile, edited):
    schema = json.loads((SOURCE / "docs/report.schema.json").read_text())
    empty = edited("working", dict.clear, "empty.json")
    reports = [
        report("check", "--from", hostile, "--ignore", "env", "--baseline", empty, code=1),
        report("check", "--from", empty, code=4),
        report("check", "--device", "cpu", "--app", shutil.which("sleep")),
        report("check", "--device", "cpu"),
    ]
    for snapshot in [*SOURCE.glob("doctor/demos/*.json"), *SOURCE.glob("tests/*/snapshots/*.json")]:
        reports.append(report("check", "--device", "cpu", "--from", snapshot))
    for each in reports:
        jsonschema.validate(each, schema)


def test_junit_counts_what_makes_the_verdict(hostile):
    (suite,) = junitparser.JUnitXml.fromstring(rendered(hostile, "junit").encode())
    failed = {case.name for case in suite if case.result and not case.is_skipped}
    assert {"check", "access.group", "wheel.cuda-build"} <= failed
    assert suite.failures == len(failed)


def test_promtool_accepts_the_metrics(hostile):
    metrics = rendered(hostile, "prometheus")
    assert 'rocm_doctor_verdict{verdict="broken"} 1' in metrics
    run(tool("promtool"), "check", "metrics", input=metrics)


def test_github_gets_one_annotation_a_finding_and_a_summary(hostile, tmp_path):
    summary = tmp_path / "summary"
    summary.write_text("earlier\n")
    *annotations, last = rendered(
        hostile, "github", env={"GITHUB_STEP_SUMMARY": str(summary)}
    ).splitlines()
    assert len(annotations) == len(report("check", "--from", hostile, code=1)["findings"])
    assert all(re.match(r"::(error|warning|notice) title=[\w%. -]+::", a) for a in annotations)
    assert "##[" not in "".join(annotations) and last == "rocm-doctor: broken"
    assert summary.read_text().startswith("earlier\n## rocm-doctor: broken")
    prose = [line for line in summary.read_text().splitlines() if not line.startswith("    ")]
    assert not re.search(r"(?<!\\)<b|@you", "\n".join(prose))


WORKFLOW = """on: push
jobs:
  gpu:
    runs-on: self-hosted
    steps:
      - id: doctor
        uses: ./action
        with: {expect-arch: gfx1151, min-free: 30GiB, wait: 5m, strict: true}
      - run: echo "${{ steps.doctor.outputs.verdict }}"
"""


def test_the_action_is_valid_and_passes_the_verdict_on(tmp_path):
    shutil.copytree(SOURCE / "env/action", tmp_path / "action")
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/gpu.yml").write_text(WORKFLOW)
    run("git", "init", "--quiet", cwd=tmp_path)
    run(tool("actionlint"), cwd=tmp_path)

    (tmp_path / "c.toml").write_text('demo = "working"')
    env = {"PATH": f"{BIN}:/usr/bin:/bin", "GITHUB_OUTPUT": "out", "INPUT_CONFIG": "c.toml"}
    env |= {"INPUT_STRICT": "false", "INPUT_TIMEOUT": "5m"}
    for arch, code in ("gfx1151", 0), ("gfx942", 1):
        run("action/run.sh", cwd=tmp_path, env=env | {"INPUT_EXPECT_ARCH": arch}, code=code)
    assert (tmp_path / "out").read_text() == "verdict=ready\nverdict=broken\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("che", "check"),
        ("lens f", "fit"),
        ("check --expect-g", "--expect-gpus"),
        ("explain kfd.m", "kfd.missing"),
    ],
)
def test_bash_completes(typed, offered):
    words = f"COMP_WORDS=(rocm-doctor {typed}); COMP_CWORD={len(typed.split())}"
    script = doctor("completions", "bash").stdout + words + '; _rocm_doctor; echo "${COMPREPLY[*]}"'
    assert run("bash", "-c", script).stdout.strip() == offered
