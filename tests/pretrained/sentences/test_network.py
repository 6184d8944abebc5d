"""A sentence model gives the vectors of sentence-transformers' own `encode`, or is refused by name."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from made_text import WORDS, make_sentence_model, make_texts, modules, write_files
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as library

import taskwise
from taskwise.errors import TaskwiseError, TaskwiseWarning
from taskwise.pretrained.sentences.card import Card
from taskwise.pretrained.sentences.files import MULTILINGUAL_MODEL, USUAL_MODEL, location
from taskwise.pretrained.sentences.network import SentenceNetwork
from taskwise.pretrained.sentences.tokens import PADDING, Tokenizer

TEXTS = [
    "my apples",
    "please the Banks [SEP] about covid clouds",
    "night",
    "my apples",
    "the " * 40 + "night",
]
MODES = ["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
PROMPT = {"config_sentence_transformers.json": {"prompts": {"q": "query: "}, "default_prompt_name": "q"}}
DENSE = {"in_features": 32, "out_features": 32}
ON_TOKENS = {"module_input_name": "token_embeddings"}


def assert_same_vectors(name, texts=TEXTS, prompt=None):
    """Also for a network that is built from the card alone, as that of a stored model is."""
    expected = SentenceTransformer(location(name), device="cpu").encode(texts, prompt=prompt, batch_size=1)
    card = Card.model_validate_json(Card.read(name).model_dump_json())
    network, stored = SentenceNetwork(card, load=True), SentenceNetwork(card, load=False)
    stored.load_state_dict(network.state_dict())
    for each in (network, stored):
        vectors = each.requires_grad_(False).eval()(torch.from_numpy(Tokenizer.of(card).ids(texts)))
        np.testing.assert_allclose(vectors, expected, atol=2e-5)


def with_pooling(**settings):
    return {"1_Pooling/config.json": {"embedding_dimension": 32} | settings}


def replace_transformer(folder, kind, config):
    torch.manual_seed(0)
    kind(config).save_pretrained(folder)


def byte_level_tokenizer(folder):
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator([*TEXTS, "query: the"] * 2, special_tokens=["<pad>"], show_progress=False)
    for file in ("vocab.txt", "tokenizer_config.json"):
        (folder / file).unlink()
    backend.save(str(folder / "tokenizer.json"))
    fast = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<pad>"
    )
    fast.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    replace_transformer(
        folder, transformers.LlamaForCausalLM, transformers.LlamaConfig(vocab_size=len(fast), **sizes)
    )


@pytest.mark.parametrize(
    "files",
    [
        with_pooling(pooling_mode=MODES[::-1]),
        with_pooling(pooling_mode=MODES, include_prompt=False) | PROMPT,
        with_pooling(pooling_mode=MODES, include_prompt=False),
        with_pooling(pooling_mode_max_tokens=True, pooling_mode_cls_token=True, pooling_mode_lasttoken=False),
        {"config_sentence_transformers.json": {"truncate_dim": 5}},
        {"sentence_bert_config.json": {}, "sentence_roberta_config.json": {"max_seq_length": 5}},
        {"sentence_bert_config.json": {}},
        {"tokenizer_config.json": {"truncation_side": "left"}},
        {"tokenizer_config.json": {"do_lower_case": False}},
        {
            "tokenizer_config.json": {"do_lower_case": False},
            "sentence_bert_config.json": {"do_lower_case": True},
            "config_sentence_transformers.json": {"prompts": {"q": "QUERY: "}, "default_prompt_name": "q"},
        },
    ],
)
def test_the_declared_settings_are_followed(files, tmp_path):
    assert_same_vectors(make_sentence_model(tmp_path, files))


LAYERS = {
    "residual": lambda pool: [pool, library.Dense(32, 32, use_residual=True)],
    "projected residual": lambda pool: [
        pool,
        library.Dense(32, 8, False, torch.nn.SiLU(), use_residual=True),
    ],
    "learned activation": lambda pool: [
        pool,
        library.Dense(32, 8, activation_function=torch.nn.PReLU(init=2)),
    ],
    "in order": lambda pool: [
        pool,
        library.Normalize(),
        library.Dense(32, 8),
        library.Dense(8, 4, True, None),
    ],
    "on tokens": lambda pool: [library.Dense(32, 32, **ON_TOKENS), library.Normalize(**ON_TOKENS), pool],
    "layer norm": lambda pool: [pool, library.Dropout(), library.LayerNorm(32), library.Normalize()],
}


@pytest.mark.parametrize("layers", LAYERS)
def test_the_declared_modules_run_in_their_order(layers, tmp_path):
    transformer = library.Transformer(location(make_sentence_model(tmp_path / "bert")))
    model = SentenceTransformer(modules=[transformer, *LAYERS[layers](library.Pooling(32))], device="cpu")
    model.save(str(tmp_path / "saved"), create_model_card=False, safe_serialization=layers != "in order")
    assert_same_vectors(f"hf:{tmp_path / 'saved'}")


def test_the_transformer_may_lie_in_a_subfolder(tmp_path):
    make_sentence_model(tmp_path / "0_Transformer")
    shutil.move(tmp_path / "0_Transformer/1_Pooling", tmp_path)
    listed = modules("Pooling")
    write_files(tmp_path, {"modules.json": [listed[0] | {"path": "0_Transformer"}, listed[1]]})
    assert_same_vectors(f"hf:{tmp_path}")


@pytest.mark.parametrize("causal", [False, True])
def test_a_plain_transformer_is_pooled_as_the_library_pools_it(causal, tmp_path):
    name = make_sentence_model(tmp_path)
    (tmp_path / "modules.json").unlink()
    if causal:
        byte_level_tokenizer(tmp_path)
    assert_same_vectors(name)


@pytest.mark.parametrize("kind", [transformers.T5EncoderModel, transformers.T5Model])
def test_a_t5_encoder_is_run_and_stored(kind, tmp_path):
    name, table = make_sentence_model(tmp_path / "t5"), make_texts()
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    replace_transformer(tmp_path / "t5", kind, transformers.T5Config(vocab_size=len(WORDS), **sizes))
    assert_same_vectors(name)
    model = taskwise.adapt(name, table, text="message", target="topic")
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "t5")
    loaded = taskwise.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(table), atol=1e-5)


@pytest.mark.parametrize(
    "files",
    [
        {"config_sentence_transformers.json": {"prompts": {"Classification": "query: ", "doc": "the "}}},
        {"README.md": '# Each input text should start with "query: " or "passage: ".'},
    ],
    ids=["for classifying", "in the model card"],
)
def test_a_prompt_that_encode_must_be_given_is_found(files, tmp_path):
    assert_same_vectors(make_sentence_model(tmp_path, files), prompt="query: ")


@pytest.mark.parametrize("prompt", ["query: ", "query:", "query"])
@pytest.mark.parametrize("byte_level", [False, True])
def test_the_prompt_comes_once_also_from_the_exported_tokenizer(prompt, byte_level, tmp_path):
    name = make_sentence_model(tmp_path)
    if byte_level:
        byte_level_tokenizer(tmp_path)
    own = transformers.AutoTokenizer.from_pretrained(tmp_path)
    own.add_tokens(["covid"])
    own.save_pretrained(tmp_path)
    tokenizer = Tokenizer.of(Card.read(name, prompt=prompt))
    expected = [own(prompt + text, truncation=True, max_length=16)["input_ids"] for text in TEXTS]
    assert [row[row != PADDING].tolist() for row in tokenizer.ids(TEXTS)] == expected
    exported = tokenizers.Tokenizer.from_str(tokenizer.with_prompt_built_in())
    ids = [exported.encode(text).ids for text in TEXTS]
    if prompt == "query" or (byte_level and prompt == "query: "):  # a normaliser adds these prompts' ends
        del ids[1], expected[1]
    assert ids == expected


def with_dense(**settings):
    return {"modules.json": modules("Pooling", "Dense"), "2_Dense/config.json": DENSE | settings}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"modules.json": modules("LSTM", "Pooling")}, "has a LSTM module"),
        ({"modules.json": [{"path": "none", "type": "sentence_transformers.models.Router"}]}, "Router"),
        ({"modules.json": [{"path": "", "type": "custom_st.Transformer"}]}, "custom_st.Transformer"),
        ({"modules.json": modules()}, "modules Transformer and not"),
        ({"modules.json": modules("Transformer")}, "modules Transformer, Transformer and not"),
        ({"modules.json": modules("Normalize", "Pooling")}, "Normalize module .* before its Pooling"),
        ({"modules.json": modules("Dropout", "Pooling")}, "lacks 2_Pooling/config.json.*folder holds"),
        (with_dense(), "lacks 2_Dense/model.safetensors"),
        (with_dense(module_output_name="scores"), "module_output_name"),
        (with_dense(activation_function="mine.Tanh"), "mine.Tanh"),
        (with_dense(scale=2), "scale to 2 in 2_Dense/config.json"),
        (with_pooling(pooling_mode="median"), "pooling_mode to median"),
        (with_pooling(whiten=True), "whiten"),
        ({"sentence_bert_config.json": {"model_args": {"is_decoder": True}}}, "model_args"),
        ({"sentence_bert_config.json": {"transformer_task": "fill-mask"}}, "transformer_task"),
        ({"config_sentence_transformers.json": {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        ({"tokenizer_config.json": {"split_special_tokens": True}}, "split_special_tokens"),
        ({"adapter_config.json": {}}, "adapter"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(files, named, tmp_path):
    with pytest.raises(TaskwiseError, match=named):
        SentenceNetwork(Card.read(make_sentence_model(tmp_path, files)), load=True)


def test_missing_weights_are_not_filled_with_random_ones(tmp_path):
    name = make_sentence_model(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["embeddings.position_embeddings.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(TaskwiseError, match=r"lacks weights.*position_embeddings"):
        SentenceNetwork(Card.read(name), load=True)


def test_a_stored_card_keeps_its_dense_layers_keys_and_its_first_token(tmp_path):
    name = make_sentence_model(tmp_path)
    stored = {"name": name, "architecture": Card.read(name).architecture, "length": 16, "normalise": True}
    stored |= {"pooling": ["cls"], "unpooled": 2, "dense": [DENSE | {"folder": "2", "activation": "ReLU"}]}
    network = SentenceNetwork(Card.model_validate_json(json.dumps(stored)), load=False).eval()
    weights, ids = network.state_dict(), torch.tensor([[2, 5, 6, 20, 3]])
    first = network.model(ids).last_hidden_state[:, 0]
    expected = (first @ weights["dense.0.0.weight"].T + weights["dense.0.0.bias"]).relu()
    torch.testing.assert_close(network(ids), expected / expected.norm())


def test_texts_that_are_cut_short_or_unknown_are_counted(tmp_path):
    name = make_sentence_model(tmp_path)
    tokenizer = Tokenizer.of(Card.read(name))
    with pytest.warns(TaskwiseWarning, match="2 of 3 texts were cut short.*first 16 tokens"):
        assert tokenizer.ids(["the " * 14, "the " * 15, "my apples " * 100_000]).shape == (3, 16)
    with pytest.warns(TaskwiseWarning, match="2 of 3 texts are mostly signs"):
        tokenizer.ids(["😀", "银行卡", "my apples 😀"])
    assert Card.read(name, length=40).length == 40
    with pytest.raises(TaskwiseError, match="at most 64 tokens"):
        Card.read(name, length=65)


def test_a_frozen_network_embeds_each_text_once_until_its_weights_change(tmp_path):
    card = Card.read(make_sentence_model(tmp_path))
    network, passes = SentenceNetwork(card, load=True).requires_grad_(False).eval(), []
    network.model.register_forward_hook(lambda _, __, output: passes.append(len(output.last_hidden_state)))
    ids = torch.from_numpy(Tokenizer.of(card).ids(TEXTS))
    first = network(ids)
    torch.testing.assert_close(network(ids[:3, :9].flip(0)), first[:3].flip(0))
    assert sum(passes) == 4
    network.load_state_dict({name: 2 * tensor for name, tensor in network.state_dict().items()})
    assert not torch.allclose(network(ids), first, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "prompt"),
    [("hf:sentence-transformers/all-MiniLM-L6-v2", ""), (USUAL_MODEL, "query: "), (MULTILINGUAL_MODEL, "")],
)
def test_real_models_give_the_librarys_vectors_and_know_their_scripts(name, prompt):
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache(location(name), "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{name} has not been downloaded")
    local = f"hf:{Path(weights).parent}"
    latin = ["My card [SEP] has not </s> arrived.", "Ça coûte 5 € 😀", "again and " * 300]
    others = [
        "银行卡丢了",
        "カードがない",
        "Где заказ",
        "Πού είναι",
        "أين طلبي",
        "कार्ड कहाँ है",
        "카드 분실",
        "บัตรหาย",
    ]
    assert_same_vectors(local, latin + others, prompt)
    tokenizer = Tokenizer.of(Card.read(local)).fitted_to(latin)
    assert list(tokenizer.unreadable(latin + others)) == (
        [] if name == MULTILINGUAL_MODEL else [*range(3, 11)]
    )
