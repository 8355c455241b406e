"""Conversations, through a model's own template."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import misrank
from misrank import MisrankError
from misrank.inputs.prompts import Reading, read_file
from misrank.models.architecture import Architecture
from misrank.models.outline import outline
from misrank.models.tokens import open_tokenizer

CASES = Path(__file__).parent / "cases"
ASK = {"role": "user", "content": "Which is first: red or blue?"}


@pytest.fixture(scope="module")
def chatty(tmp_path_factory):
    """SmolLM2-135M-Instruct's tokenizer and template, on narrow random weights."""
    folder = tmp_path_factory.mktemp("chat")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.5, **shape
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    model = misrank.load_model(folder)
    return folder, tokenizer, model, open_tokenizer(model.tokenizer_json)


def read(chatty, given, chat=False, **architecture):
    *_, model, tokenizer = chatty
    reading = Reading("auto", 0, 0, 3, purpose="curves", chat=chat)
    return read_file(
        given, None, reading, tokenizer, replace(model.architecture, **architecture), []
    )


def tokens(loaded):
    return [(prompt.tokens, prompt.donor, prompt.right) for prompt in loaded.encoding.prompts]


def conversations(messages):
    return pd.DataFrame(
        {"prompt": [messages, [ASK | {"content": "Hi"}]], "donor": [[ASK | {"content": "Yo"}]] * 2}
    )


def test_messages_give_their_twins_tokens_in_every_form(chatty, tmp_path):
    expected = tokens(read(chatty, CASES / "chat_messages_clean.jsonl"))
    frame = pd.read_json(CASES / "chat_messages.jsonl", lines=True)
    frame.to_csv(tmp_path / "a.csv")
    frame.rename(columns={"prompt": "messages"}).to_parquet(tmp_path / "a.parquet")
    for given in (CASES / "chat_messages.jsonl", frame, tmp_path / "a.csv", tmp_path / "a.parquet"):
        assert tokens(read(chatty, given)) == expected and len(expected) == len(frame)
    plain = frame.assign(prompt=[messages[0]["content"] for messages in frame["prompt"]])
    assert tokens(read(chatty, plain, chat=True)) == expected


def test_a_last_turn_by_the_assistant_is_continued_and_no_bos_is_added(chatty):
    messages = [{"role": "system", "content": "Be brief."}, ASK]
    for said, options in (
        (messages, {"add_generation_prompt": True}),
        ([*messages, {"role": "assistant", "content": "It is"}], {"continue_final_message": True}),
    ):
        expected = chatty[1].apply_chat_template(said, **options)["input_ids"]
        assert tokens(read(chatty, conversations(said), bos_token_id=0))[0][0] == tuple(expected)


def test_the_template_comes_with_a_folder_an_export_and_a_model_in_memory(chatty, tmp_path):
    folder, tokenizer, model, _ = chatty
    model.architecture.write(tmp_path / "architecture.json")
    held = misrank.load_model(LlamaForCausalLM.from_pretrained(folder), tokenizer=tokenizer)
    assert Architecture.read(tmp_path / "architecture.json") == held.architecture
    assert held.architecture.chat_template == outline(str(folder))[0].chat_template != ""
    prompts = pd.DataFrame({"prompt": [f"What follows {n}?" for n in range(100, 148)]})
    found = misrank.find(held, prompts, size=2, level="node", chat=True, progress=False)
    assert found.prompt_rows["prompt"][0].endswith("100?<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("", "has no chat template"),
        ("{{ cycler.__init__.__globals__.os.system('touch MARK') }}", "tries to run code"),
        ("{{ messages.__class__.__base__.__subclasses__() }}", "tries to run code"),
        ("{% if %}", "is damaged"),
        ("{% include 'MARK' %}", "template refuses it"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
    ],
)
def test_a_template_that_is_missing_or_runs_code_is_refused(chatty, tmp_path, template, message):
    template = template.replace("MARK", str(tmp_path / "mark"))
    with pytest.raises(MisrankError, match=message):
        read(chatty, conversations([ASK]), chat_template=template)
    assert not (tmp_path / "mark").exists()


def test_a_template_gets_its_special_tokens_and_one_date_for_ever(chatty):
    template = "{{ eos_token }}{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
    row = read(chatty, conversations([ASK]), chat_template=template).file.rows[1]
    assert row.prompt == "<|im_end|>26 Jul 2024 Hi"


@pytest.mark.parametrize(
    "messages",
    [[{"role": "user"}], [ASK | {"tool_calls": ["x"]}], [ASK, "Hi"], json.dumps([ASK])[:-9], "Hi"],
)
def test_a_broken_conversation_is_never_read_as_text(chatty, messages):
    with pytest.raises(MisrankError, match=r"row 1: .*message"):
        read(chatty, conversations(messages))


def test_common_slips_with_chat_are_mended_refused_or_noted(chatty):
    def frame(*turns, **columns):
        prompts = [[{"role": r, "content": c.format(x)} for r, c in turns] for x in "AB"]
        return pd.DataFrame({"prompt": prompts, "answer": "red", "wrong_answer": "blue"} | columns)

    usual = frame(("user", "Is {} red?"), ("assistant", "It is"))
    other_names = frame(("human ", "Is {} red?"), ("Assistant", "It is"))
    assert tokens(read(chatty, other_names)) == tokens(read(chatty, usual))
    assert not any(
        "role" in note or "--chat" in note for note in read(chatty, usual).encoding.notes
    )
    with pytest.raises(MisrankError, match="already ends in the answer"):
        read(chatty, frame(("user", "Is {} red?"), ("assistant", "It is red.")))
    texts = [chatty[1].apply_chat_template(turns, tokenize=False) for turns in usual["prompt"]]
    with pytest.raises(MisrankError, match="through a chat template already"):
        read(chatty, usual.assign(prompt=texts), chat=True)
    for given, note in [
        (frame(("judge", "Is {} red?")), "The role 'judge'"),
        (frame(("user", "Is {} red?"), answer=" red"), "at the start of its turn"),
        (usual.assign(prompt=["A is", "B is"]), "Say `--chat`"),
    ]:
        assert note in " ".join(read(chatty, given).encoding.notes)


def test_eap_refuses_padded_ids(chatty):
    _, tokenizer, model, _ = chatty
    end, texts = tokenizer.convert_tokens_to_ids("<|endoftext|>"), ["a b c d", "e f"]
    ids = torch.tensor([(row + [end] * 4)[:4] for row in tokenizer(texts).input_ids])
    with pytest.raises(MisrankError, match="ids are padded"):
        misrank.eap(model, ids, ids.flip(0), lambda logits, rows: logits[:, 0, 0])
