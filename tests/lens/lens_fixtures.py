"""A pytest plugin with the fixtures that the lens and quant tests share."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import support
import texts
import torch
from tokenizers import Tokenizer

SKIPPED = 77  # tests/lens/CMakeLists.txt tells ctest so


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped"):
        session.exitstatus = SKIPPED


@dataclass
class Case:
    """A saved model with a tokenizer, some prompts, and the lens that they must give."""

    model: torch.nn.Module
    folder: Path
    prompts: list[list[int]]
    prompt_file: Path
    expected: dict
    lens_file: Path

    def fit_arguments(self, out, *options):
        return support.fit_arguments(self.folder, self.prompt_file, out, *options)

    def tokens(self, text: str) -> list[int]:
        return [1, *Tokenizer.from_file(str(self.folder / "tokenizer.json")).encode(text).ids]

    def logits(self, ids: list[int], jacobian: bool) -> torch.Tensor:
        """By transformers: [layers, positions, vocabulary], with the model's own output last."""
        hidden = [h[0] for h in support.block_outputs(self.model, torch.tensor([ids]))[:-1]]
        if jacobian:
            hidden = [h @ self.expected[layer].T for layer, h in enumerate(hidden)]
        read = self.model.lm_head(self.model.model.norm(torch.stack(hidden)))
        return torch.cat([read, self.model(torch.tensor([ids])).logits])

    def read(self, command, *options, lens=None, **expectations):
        files = "--model", self.folder, "--lens", lens or self.lens_file
        return support.run("lens", command, *files, *options, **expectations)


@pytest.fixture(scope="session")
def case(tmp_path_factory) -> Case:
    home = tmp_path_factory.mktemp("case")
    model = support.random_model(layers=4)
    folder = support.save(model, home / "model", torch.bfloat16, shard="100KB")
    tokenizer = texts.train_tokenizer("qwen", size=support.VOCABULARY - 10)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>"}))
    prompts = support.random_prompts(24, 30, 19, 40, 22)
    prompt_file = support.write_prompts(home / "prompts.jsonl", prompts)
    support.fit(folder, prompt_file, home / "lens.pt")
    expected = support.oracle_lens(model, prompts)
    return Case(model, folder, prompts, prompt_file, expected, home / "lens.pt")
