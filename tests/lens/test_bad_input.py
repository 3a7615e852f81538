"""Damaged models and wrong options end with exit 2, the file's name and the cause."""

import os
import shutil

import pytest
import support
from support import edit_json, run


def first_shard(folder):
    return min(folder.glob("*.safetensors"))


def cut_short(folder):
    os.truncate(first_shard(folder), first_shard(folder).stat().st_size - 10)


DAMAGE = {
    "cut": (cut_short, ".safetensors: ", "cut short"),
    "missing": (lambda f: first_shard(f).unlink(), ".safetensors", "No such file"),
    "pointer": (lambda f: first_shard(f).write_text("version 1\n"), ".safetensors", "Git LFS"),
    "no-config": (lambda f: (f / "config.json").unlink(), "model", "holds config.json"),
    "garbled": (lambda f: (f / "config.json").write_text("{,"), "config.json", "line 1"),
    "family": (lambda f: edit_json(f / "config.json", model_type="gemma"), "config.json", "gemma"),
    "shape": (
        lambda f: edit_json(f / "config.json", intermediate_size=100),
        "gate_proj.weight has the shape [144,48]",
        "implies [100,48]",
    ),
    "depth": (
        lambda f: edit_json(f / "config.json", num_hidden_layers=5, layer_types=...),
        "model",
        "lack layers.4.input_layernorm.weight",
    ),
    "escape": (
        lambda f: edit_json(f / "model.safetensors.index.json", weight_map={"a": "../x"}),
        "index.json",
        "in the same folder",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_model_is_named_with_its_cause(name, case, tmp_path):
    damage, *expected = DAMAGE[name]
    folder = shutil.copytree(case.folder, tmp_path / "model")
    damage(folder)
    message = run(
        *support.fit_arguments(folder, case.prompt_file, tmp_path / "l.pt"), code=2
    ).stderr
    assert all(part in message.splitlines()[-1] for part in expected), message
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--layers", "3"], "below the target layer, which is 3"),
        (["--target-layer", "9"], "9 is outside 0 to 3"),
        (["--skip-first", "50"], "no prompt is long enough"),
        (["--shard", "2/2"], "give I/N"),
        (["--stream", "--engine", "autograd"], "--stream needs the layerwise engine"),
        (["--max-memory", "64"], "give a number and a unit"),
        (["--until", "0"], "--until"),
        (["--dtype", "fp8"], "--dtype"),
        (["--layers", "\udcff"], "not valid UTF-8"),
    ],
)
def test_a_wrong_option_is_explained(options, cause, case, tmp_path):
    assert cause in run(*case.fit_arguments(tmp_path / "lens.pt", *options), code=2).stderr


def test_a_file_that_is_no_lens_is_not_overwritten(case, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("keep me")
    assert "is not a lens" in run(*case.fit_arguments(notes), code=2).stderr
    assert "cannot write" in run(*case.fit_arguments(notes / "lens.pt"), code=2).stderr
    assert notes.read_text() == "keep me"


def test_a_token_outside_the_vocabulary_names_its_line(case, tmp_path):
    file = support.write_prompts(tmp_path / "p.jsonl", [[1] * 20, [support.VOCABULARY] * 20])
    message = run(*support.fit_arguments(case.folder, file, tmp_path / "l.pt"), code=2).stderr
    assert "p.jsonl, line 2: the token id 300 is outside" in message
