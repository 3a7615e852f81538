"""Hub names, against a private cache and a stand-in for the `hf` client."""

import json
import shutil
import sys

import pytest
import support

CLIENT = """#!{python}
import pathlib, shutil, sys
_, _, name, _, cache, *wanted = sys.argv
with open({log!r}, "a") as log:
    print(*wanted, file=log)
source = pathlib.Path({source!r})
if name != "some/model":
    sys.exit("404")
home = pathlib.Path(cache, "models--some--model")
for folder in home / "refs", home / "snapshots/abc":
    folder.mkdir(parents=True, exist_ok=True)
(home / "refs/main").write_text("abc")
for pattern in wanted:
    for file in source.glob(pattern):
        shutil.copy(file, home / "snapshots/abc")
"""


@pytest.fixture
def hub(case, tmp_path):
    """Runs a job where some/model is a copy of the test model; also returns the requests."""
    source = shutil.copytree(case.folder, tmp_path / "source")
    log = tmp_path / "requests"
    log.touch()
    client = tmp_path / "hf"
    client.write_text(CLIENT.format(python=sys.executable, log=str(log), source=str(source)))
    client.chmod(0o755)

    def run_job(**job):
        job = {"command": "model.resolve", "python": str(tmp_path / "python")} | job
        worker = [support.BIN / "rocm-doctor-worker", json.dumps(job)]
        variables = {"HF_HOME": str(tmp_path / "home"), "PATH": str(tmp_path / "none")}
        result = support.capture(worker, env=variables)
        return result, log.read_text().splitlines()

    return run_job


def test_a_name_is_downloaded_once_and_then_found_in_the_cache(hub, tmp_path):
    result, requests = hub(model="some/model")
    snapshot = tmp_path / "home/hub/models--some--model/snapshots/abc"
    assert json.loads(result.stdout) == {"path": str(snapshot)}
    assert len(requests) == 2 and ".safetensors" in requests[1]
    assert hub(model="some/model")[1] == requests
    lost = max(snapshot.glob("*.safetensors"))
    lost.unlink()
    assert hub(model="some/model")[1][-1] == f"{lost.name} --revision abc"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "mamba"}, "is not supported"),
        ({"vocab_size": 2**24, "hidden_size": 2**20}, "for the weights"),
    ],
)
def test_weights_are_not_downloaded_in_vain(changes, cause, hub, tmp_path):
    support.edit_json(tmp_path / "source/config.json", **changes)
    result, requests = hub(model="some/model")
    assert result.returncode == 2 and cause in result.stderr
    assert requests == ["--include *.json"]


def test_unknown_names_and_a_missing_client_are_told_apart(hub, tmp_path):
    result, _ = hub(model="some/other")
    assert result.returncode == 2 and "cannot download some/other" in result.stderr
    result, _ = hub(model="./no/such/folder")
    assert result.returncode == 2 and "neither a folder nor a hub name" in result.stderr
    (tmp_path / "hf").unlink()
    result, _ = hub(model="some/model")
    assert result.returncode == 4 and "huggingface_hub" in result.stderr
