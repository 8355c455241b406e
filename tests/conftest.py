import os
from pathlib import Path

import pytest
import torch
import transformers.utils.hub  # noqa: F401 (if first imported under a mocked hub, it keeps the mock)
from huggingface_hub import hf_hub_download

import misrank
from workspace import TARGETS, tiny_workspace, write_tiny_export

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each job would compile our modules again
torch.set_num_threads(1)  # on tiny tensors, threads only wait for each other


@pytest.fixture(scope="session")
def gpt2():
    return misrank.load_model("gpt2")


@pytest.fixture(scope="session")
def gpt2_tokenizer():
    return Path(hf_hub_download("gpt2", "tokenizer.json"))


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    """A Hugging Face folder with GPT-2's graph and tokenizer, and narrow random weights."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    folder = tmp_path_factory.mktemp("tiny gpt2")
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_embd=24, n_positions=32, initializer_range=0.2))
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained("gpt2").save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_export(tmp_path_factory):
    """Another such model, which opens without TransformerLens."""
    return write_tiny_export(tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="session")
def study(tmp_path_factory, tiny_gpt2):
    """A finished run of the real workflow. Tests that would change it take `copy` instead."""
    workspace = tiny_workspace(tmp_path_factory.mktemp("study"), tiny_gpt2)
    workspace.snakemake(*TARGETS)
    return workspace


@pytest.fixture(scope="session")
def replicated(study, tmp_path_factory):
    workspace = study.copy(tmp_path_factory.mktemp("replicated") / "copy")
    workspace.change(
        tasks=["greater_than", "case_25"], replication={"prompt_seeds": [0], "large_prompts": 160}
    )
    workspace.change(suites={"human": {"restoration_cases": 0}})
    large = f"{workspace.settings['results']}/replication/greater_than/edit/sample_size.csv"
    workspace.snakemake("replicate", large)
    return workspace


@pytest.fixture
def copy(study, tmp_path):
    return study.copy(tmp_path / "copy")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a slow fixture go to the same worker, so that it is made only once."""
    for item in items:
        if shared := [
            name
            for name in (
                "study",
                "gpt2",
                "own_study",
                "installed",
                "finished",
                "archived",
                "searched",
                "examined",
            )
            if name in item.fixturenames
        ]:
            item.add_marker(pytest.mark.xdist_group(shared[0]))
