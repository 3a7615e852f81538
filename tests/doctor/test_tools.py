"""Where env/tools.sh gets what is missing. The package managers here only note their arguments."""

import shutil

import pytest
from conftest import SOURCE, run


@pytest.fixture
def get_tools(tmp_path):
    def attempt(uid, managers, missing="fmt/format.h", **variables):
        (tmp_path / "bin").mkdir(exist_ok=True)
        for name in managers:
            program = tmp_path / "bin" / name
            program.write_text(f'#!/bin/sh\necho {name} "$@" >> log\n: > installed\n')
            program.chmod(0o755)
        (tmp_path / "bin/env").symlink_to(shutil.which("env"))
        (tmp_path / "log").touch()
        script = f"""set -euo pipefail; . '{SOURCE}/env/tools.sh'; private=prefix; PATH=$PWD/bin
            id() {{ echo {uid}; }}
            is_present() {{ [ "$1" != '{missing}' ] || [ -e installed ]; }}
            get_tools build library"""
        said = run("bash", "-c", script, cwd=tmp_path, env=variables).stderr
        return said, (tmp_path / "log").read_text().splitlines()

    return attempt


@pytest.mark.parametrize(
    ("manager", "package"), [("apt-get", "libfmt-dev"), ("dnf", "fmt-devel"), ("pacman", "fmt")]
)
def test_root_installs_just_what_is_missing_and_says_so(get_tools, manager, package):
    said, commands = get_tools(0, [manager, "micromamba"])
    assert commands[-1].startswith(manager) and commands[-1].endswith(f" {package}")
    assert commands[-1] in said


@pytest.mark.parametrize(
    ("uid", "managers", "variables"),
    [
        (1000, ["apt-get"], {}),
        (1000, ["apt-get", "sudo"], {}),  # there is no terminal at which to ask
        (0, ["zypper", "transactional-update"], {}),
        (0, ["apt-get"], {"only_private": "true"}),
    ],
)
def test_otherwise_the_system_is_left_alone(get_tools, uid, managers, variables):
    _, commands = get_tools(uid, [*managers, "micromamba"], **variables)
    assert len(commands) == 1
    assert commands[0].startswith("micromamba create") and commands[0].endswith("conda-forge fmt")


def test_yes_allows_sudo(get_tools):
    assert get_tools(1000, ["dnf", "sudo"], yes="true")[1] == ["sudo dnf install -y fmt-devel"]


def test_nothing_missing_means_nothing_run(get_tools):
    assert get_tools(0, ["apt-get", "micromamba"], missing="") == ("", [])
