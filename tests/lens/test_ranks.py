"""Shards, merging, and ranks under real launchers."""

import subprocess

import support
import torch
from support import load, run, worst_error


def slurm_rank(rank: int, count: int) -> dict:
    return {"SLURM_PROCID": str(rank), "SLURM_LOCALID": "0", "SLURM_STEP_NUM_TASKS": str(count)}


def test_torchrun_with_two_ranks_gives_a_single_process_lens(case, tmp_path):
    out = tmp_path / "lens.pt"
    launch = support.torchrun(2) + support.command(*case.fit_arguments(out))
    result = support.capture(launch)
    assert result.returncode == 0, result.stderr
    assert "rank 0, prompt 3/3" in result.stderr and "rank 1, prompt 2/2" in result.stderr
    assert load(out)["n_prompts"] == 5 and worst_error(load(out)["J"], case.expected) < 1e-5
    assert list(tmp_path.iterdir()) == [out]


def test_a_killed_rank_loses_only_its_current_prompt(case, tmp_path, monkeypatch):
    file = support.write_prompts(tmp_path / "p.jsonl", support.random_prompts(*[100] * 40))
    expected = support.fit(case.folder, file, tmp_path / "whole.pt")["J"]
    arguments = support.fit_arguments(case.folder, file, tmp_path / "lens.pt")
    assert "the last to finish writes" in run(*arguments, env=slurm_rank(0, 2)).stderr
    for name, value in slurm_rank(1, 2).items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen(support.command(*arguments), stderr=subprocess.PIPE, text=True) as rank:
        assert any("prompt 3/20" in line for line in rank.stderr)
        rank.kill()
    assert "prompt 1/" not in run(*arguments, env=slurm_rank(0, 2)).stderr
    assert not (tmp_path / "lens.pt").exists()
    assert "prompt 3/20" not in run(*arguments).stderr
    assert worst_error(load(tmp_path / "lens.pt")["J"], expected) < 1e-6
    assert "holds this lens already" in run(*arguments, env=slurm_rank(0, 2)).stderr
    assert not (tmp_path / "lens.pt.partial").exists()


def test_a_rank_without_prompts_does_not_hold_up_the_rest(case, tmp_path):
    for rank in 0, 1:
        run(*case.fit_arguments(tmp_path / "l.pt", "--max-prompts", 1), env=slurm_rank(rank, 2))
    expected = support.oracle_lens(case.model, case.prompts[:1])
    assert worst_error(load(tmp_path / "l.pt")["J"], expected) < 1e-5


def test_a_batch_script_without_srun_is_one_process(case, tmp_path):
    run(*case.fit_arguments(tmp_path / "lens.pt"), env={"SLURM_PROCID": "0", "SLURM_NTASKS": "4"})
    assert load(tmp_path / "lens.pt")["n_prompts"] == 5


def test_shards_merge_by_weight_and_bad_merges_are_refused(case, tmp_path):
    first, second, other, out = (tmp_path / f"{name}.pt" for name in ("a", "b", "other", "out"))
    run(*case.fit_arguments(first, "--shard", "0/2"))
    assert "another shard" in run(*case.fit_arguments(first, "--shard", "1/2"), code=2).stderr
    run(*case.fit_arguments(second, "--shard", "1/2"))
    run(*case.fit_arguments(other, "--shard", "1/2", "--skip-first", "4"))
    run("lens", "merge", first, second, "--out", out, "--save-dtype", "fp32")
    assert load(out)["n_prompts"] == 5 and worst_error(load(out)["J"], case.expected) < 1e-5
    for parts, cause in [
        ((first, first), "hold the same prompts"),
        ((out, second), "hold the same prompts"),
        ((first, other), "differ in skip_first (16 against 4)"),
        ((first, support.SAMPLES / "lens-v1.pt"), "differ in"),
    ]:
        assert cause in run("lens", "merge", *parts, "--out", tmp_path / "no.pt", code=2).stderr
    assert not (tmp_path / "no.pt").exists()
    assert "shards are missing" in run("lens", "merge", first, "--out", out).stderr


def test_the_references_lenses_and_checkpoints_merge(tmp_path):
    mean, total = torch.rand(6, 6), torch.rand(6, 6)
    lens, sums, out = tmp_path / "lens.pt", tmp_path / "sums.pt", tmp_path / "out.pt"
    torch.save({"J": {2: mean.T}, "n_prompts": 1000, "source_layers": [2], "d_model": 6}, lens)
    torch.save({"jacobian_sum": {2: total}, "n_done": 3, "next_idx": 4, "skip_first": 16}, sums)
    run("lens", "merge", lens, sums, "--out", out, "--save-dtype", "fp32")
    assert worst_error(load(out)["J"], {2: (1000 * mean.T + total) / 1003}) < 1e-6
    assert "same prompts" in run("lens", "merge", lens, lens, "--out", out, code=2).stderr
