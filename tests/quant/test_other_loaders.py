"""transformers loads our int8 checkpoints. Skipped without the compressed-tensors package."""

import pytest
import support
import torch
import transformers


def test_transformers_reads_the_same_weights(case, tmp_path):
    pytest.importorskip("compressed_tensors")
    support.run("quant", "--model", case.folder, "--out", tmp_path / "int8")
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "int8", dtype=torch.float32
    )
    ids = torch.tensor(case.prompts[:1])
    expected = support.round_to_int8(support.random_model(layers=4))(ids).logits
    assert (loaded(ids).logits - expected).abs().max() < 1e-5
