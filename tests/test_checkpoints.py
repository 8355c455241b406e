"""A model runs on its own weights and on the tokens of running text, or not at all."""

import io
import json
import shutil
from contextlib import chdir
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import misrank
from misrank import MisrankError
from misrank.inputs.prompts import Reading, read_file
from misrank.inputs.text import word_lists
from misrank.library.questions import Inquiry
from misrank.models import original
from misrank.models.outline import outline
from misrank.models.sources import is_folder, on_the_hub, pinned
from misrank.models.tokens import open_tokenizer
from misrank.plan.questions import Compare
from misrank.tasks.base import Materials, build_task
from misrank.tasks.registry import SHAPES, TASKS
from test_models import tiny
from workspace import ROOT

NAMES = word_lists(ROOT, ["names"])["names"][:16]


@pytest.fixture
def odd(tiny_gpt2, tmp_path):
    return shutil.copytree(tiny_gpt2, tmp_path / "odd")


@pytest.mark.parametrize("form", ["safetensors", "bin"])
def test_a_compiled_checkpoint_is_refused(odd, form):
    weights = {f"_orig_mod.{k}": w.clone() for k, w in load_file(odd / "model.safetensors").items()}
    (odd / "model.safetensors").unlink()
    if form == "bin":
        torch.save(weights, odd / "pytorch_model.bin")
    else:
        save_file(weights, odd / "model.safetensors", {"format": "pt"})
    # The names in a safetensors file show before any job.
    with pytest.raises(MisrankError, match=r"not run on its own weights.*_orig_mod\.transformer"):
        misrank.load_model(odd) if form == "bin" else outline(str(odd))


@pytest.mark.parametrize(
    ("config", "without", "message"),
    [
        ({}, "transformer.h.3.mlp.c_fc.bias", "lack transformer.h.3.mlp.c_fc.bias"),
        ({"tie_word_embeddings": False}, "", "lack lm_head.weight"),
        ({"n_layer": 11}, "", "no place for transformer.h.11"),
        ({"n_positions": 40}, "", "another shape to transformer.wpe.weight"),
    ],
)
def test_a_weight_that_does_not_come_from_the_file_is_named(odd, config, without, message):
    weights = {
        k: w.clone() for k, w in load_file(odd / "model.safetensors").items() if k != without
    }
    save_file(weights, odd / "model.safetensors", {"format": "pt"})
    given = json.loads((odd / "config.json").read_text())
    (odd / "config.json").write_text(json.dumps(given | config))
    with pytest.raises(MisrankError, match=message) as caught:
        misrank.load_model(odd)
    assert len(str(caught.value)) < 450


def test_a_missing_tokenizer_or_an_adapter_is_named(odd):
    (odd / "adapter_config.json").write_text("{}")
    with pytest.raises(MisrankError, match="has an adapter"):
        outline(str(odd))
    for path in odd.glob("tokenizer*"):
        path.unlink()
    for load in (outline, misrank.load_model):
        with pytest.raises(MisrankError, match=r"has no tokenizer\.json"):
            load(str(odd))


def test_too_little_memory_is_named_before_and_during_a_load(odd, monkeypatch):
    def fail(*_):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    monkeypatch.setattr(original, "_from_huggingface_files", fail)
    with pytest.raises(MisrankError, match=r"too little memory.*twice"):
        misrank.load_model(odd)
    for name in ("virtual_memory", "swap_memory"):
        monkeypatch.setattr(f"psutil.{name}", lambda: SimpleNamespace(total=10**6))
    with pytest.raises(MisrankError, match=r"too little memory.*at least"):
        misrank.load_model(odd)


def test_short_names_and_revisions_reach_the_hub_and_results_do_not_hide_it(odd, monkeypatch):
    asked, snapshot = set(), odd.rename(odd.with_name("0123abc"))

    def one_file(repository, name, revision):
        asked.add((repository, revision))
        return str(snapshot / name)

    def download(repository, revision, allow_patterns):
        return str(snapshot.with_name(revision))

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", one_file)
    (odd.parent / "gpt2/tables").mkdir(parents=True)
    with chdir(odd.parent):
        assert pinned("gpt2-small@step3") == "gpt2@0123abc"
        assert misrank.load_model("gpt2-small@step3").architecture.d_model == 24
        assert asked == {("gpt2", "step3")} and not is_folder("gpt2") and is_folder("0123abc")
    assert on_the_hub("pythia-70m") == ("EleutherAI/pythia-70m", None)


@pytest.mark.parametrize(("named", "token"), [(None, "<|endoftext|>"), (0, "!")])
def test_a_tokenizer_without_a_bos_gets_the_configs_or_its_eos_and_says_so(tmp_path, named, token):
    tiny("qwen3", tmp_path, num_key_value_heads=1, bos_token_id=named)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"bos_token": None}))
    saved = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    saved.enable_padding(length=40)
    saved.enable_truncation(3)
    model = replace(misrank.load_model(tmp_path), tokenizer_json=saved.to_str())
    frame = pd.DataFrame({"prompt": [f"Then {name} went to" for name in NAMES]})
    said = (
        f"so {token} was put before each prompt. EAP-IG and MIB put a token first too, and Transf"
    )
    for bos, first, note in (("auto", f"{token}Then", said), ("none", "Then", "No BOS")):
        for prompts in ({"task": "ioi"}, {"prompts": frame}):
            inquiry = Inquiry(Compare(model=model, circuits=[], bos=bos, **prompts))
            frozen = inquiry.prompts(inquiry.plan.reading).frozen
            ids = frozen.splits["test"].tokens[0].tolist()
            text = inquiry.tokenizer.decode(ids, skip_special_tokens=False)
            assert (
                text.startswith(first) and text.endswith(" to") and note in " ".join(frozen.notes)
            )


@pytest.fixture(scope="module", params=["as Llama 2 saves it", "as Mistral does"])
def pieces(request):
    """SentencePiece itself, trained as Llama's was, and the same as a `tokenizers` object."""
    lists = word_lists(ROOT, ["names", "places", "objects", "events"])
    lines = [
        "The Then, and went to the. gave a lasted from year 1234567890 walk ed blip ing talked",
        *(" ".join(words) for words in lists.values()),
    ]
    options = {"model_type": "bpe", "split_digits": True, "character_coverage": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 5),
        model_writer=(stored := io.BytesIO()),
        vocab_size=4000,
        hard_vocab_limit=False,
        **options,
    )
    real = sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue())
    vocab = {real.id_to_piece(i): i for i in range(len(real))}
    halves = ((p[:at], p[at:]) for p in vocab for at in range(1, len(p)))
    merges = [pair for pair in halves if pair[0] in vocab and pair[1] in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>"))
    if "Llama" in request.param:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Metaspace()
    return real, open_tokenizer(tokenizer.to_str())


@pytest.mark.parametrize(
    ("ending", "right", "wrong", "between"),
    [
        ("went to the year 17", "4", "2", ""),
        ("went to the year", "4", "2", " "),
        ("went to the", "year", " walk", " "),
        ("went to the blip", "ed", "ing", ""),
    ],
)
def test_sentencepiece_answers_are_those_of_running_text(pieces, ending, right, wrong, between):
    real, tokenizer = pieces
    frame = pd.DataFrame({"prompt": [f"{name} {ending}" for name in NAMES]})
    reading = Reading("as_typed" if right == "ed" else "auto", 0, 0, 3)
    frame = frame.assign(answer=right, wrong_answer=wrong)
    shape, spaced = replace(SHAPES["gpt2"], bos_token_id=1), ["word"] if between else []
    found = read_file(frame, None, reading, tokenizer, shape, spaced)
    assert len(found.encoding.prompts) == len(NAMES)
    for prompt, text in zip(found.encoding.prompts, frame["prompt"], strict=True):
        for (token,), answer in ((prompt.right, right), (prompt.wrong, wrong.strip())):
            assert [*prompt.tokens, token] == [1, *real.encode(text + between + answer)]


@pytest.mark.parametrize("name", ["ioi", "greater_than"])
def test_built_in_prompts_are_sentencepieces_own(pieces, name):
    real, tokenizer = pieces
    words = word_lists(ROOT, TASKS[name].word_lists)
    shape = replace(SHAPES["gpt2"], bos_token_id=1)
    task = build_task(TASKS[name].builder, Materials(name, shape, tokenizer, words))
    for seed in range(10):
        prompt = task.sample(np.random.default_rng(seed), task.strata[0])
        ids = [*prompt.tokens[1:], prompt.options[0][0]]
        assert (
            real.encode(text := real.decode(ids)) == ids and " ," not in text and " ." not in text
        )
