"""Sentence models give what their own files ask for, checked against transformers one text at a time."""

import numpy as np
import pytest
import torch
import transformers
from made_text import make_sentence_model, modules
from safetensors.torch import save_file

from taskwise.errors import TaskwiseError, TaskwiseWarning
from taskwise.pretrained.sentences.card import MULTILINGUAL_MODEL, USUAL_MODEL, Card, location
from taskwise.pretrained.sentences.network import SentenceNetwork
from taskwise.pretrained.sentences.tokens import Tokenizer

TEXTS = ["my apples", "please the banks banked about the clouds", "night", "my apples", "the " * 40]
POOLINGS = {
    "mean_tokens": lambda states: states.mean(0),
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.max(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean_tokens": lambda states: np.average(states, 0, np.arange(1, len(states) + 1)),
    "lasttoken": lambda states: states[-1],
}


def embed(name, texts=TEXTS):
    card = Card.read(name)
    network = SentenceNetwork(card, load=True).requires_grad_(False).eval()
    return network(torch.from_numpy(Tokenizer.of(card).ids(texts))).numpy()


@torch.no_grad()
def states_of(name, texts=TEXTS, prompt="", length=16):
    tokenizer = transformers.AutoTokenizer.from_pretrained(location(name))
    model = transformers.AutoModel.from_pretrained(location(name)).eval()
    inputs = (
        tokenizer(prompt + text, truncation=True, max_length=length, return_tensors="pt") for text in texts
    )
    return [model(**one).last_hidden_state[0].numpy() for one in inputs]


def unit_means(all_states):
    means = np.array([states.mean(0) for states in all_states])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


@pytest.mark.parametrize("mode", POOLINGS)
def test_the_declared_pooling_is_used(mode, tmp_path):
    files = {"modules.json": modules("Pooling"), "1_Pooling/config.json": {f"pooling_mode_{mode}": True}}
    name = make_sentence_model(tmp_path, files)
    np.testing.assert_allclose(embed(name), [*map(POOLINGS[mode], states_of(name))], atol=1e-5)


@pytest.mark.parametrize(
    "files",
    [
        {"config_sentence_transformers.json": {"prompts": {"q": "query: "}, "default_prompt_name": "q"}},
        {"config_sentence_transformers.json": {"prompts": {"Classification": "query: ", "doc": "the "}}},
        {"README.md": '# Each input text should start with "query: " or "passage: ".'},
    ],
    ids=["default", "for classifying", "in the model card"],
)
def test_the_declared_prompt_is_used(files, tmp_path):
    name = make_sentence_model(tmp_path, files)
    np.testing.assert_allclose(embed(name), unit_means(states_of(name, prompt="query: ")), atol=1e-5)


def test_a_prompt_can_be_left_out_of_the_pooling(tmp_path):
    files = {
        "config_sentence_transformers.json": {"prompts": {"q": "query: "}, "default_prompt_name": "q"},
        "1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False},
    }
    name = make_sentence_model(tmp_path, files)
    expected = unit_means([states[3:] for states in states_of(name, prompt="query: ")])
    np.testing.assert_allclose(embed(name), expected, atol=1e-5)


def test_a_dense_layer_follows_the_pooling(tmp_path):
    dense = {"in_features": 32, "out_features": 4, "activation_function": "torch.nn.modules.activation.Tanh"}
    name = make_sentence_model(
        tmp_path, {"modules.json": modules("Pooling", "Dense"), "2_Dense/config.json": dense}
    )
    weight, bias = torch.linspace(-1, 1, 128).view(4, 32), torch.arange(4.0) / 4
    save_file({"linear.weight": weight, "linear.bias": bias}, tmp_path / "2_Dense/model.safetensors")
    means = np.array([states.mean(0) for states in states_of(name)])
    np.testing.assert_allclose(embed(name), np.tanh(means @ weight.numpy().T + bias.numpy()), atol=1e-5)


def test_a_module_that_cannot_be_run_is_refused(tmp_path):
    with pytest.raises(TaskwiseError, match="has a LSTM module"):
        Card.read(make_sentence_model(tmp_path, {"modules.json": modules("LSTM", "Pooling")}))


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
    ("name", "prompt", "length", "normalised"),
    [
        ("hf:sentence-transformers/all-MiniLM-L6-v2", "", 256, True),
        (USUAL_MODEL, "query: ", 512, True),
        (MULTILINGUAL_MODEL, "", 128, False),
    ],
)
def test_real_models_follow_their_model_cards(name, prompt, length, normalised):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(location(name), "model.safetensors"), str):
        pytest.skip(f"{name} has not been downloaded")
    texts = ["My card has not arrived.", "Ça coûte 5 € 😀", "银行卡丢了", "again and " * 80]
    states = states_of(name, texts, prompt, length)
    expected = unit_means(states) if normalised else [one.mean(0) for one in states]
    assert Card.read(name).length == length
    np.testing.assert_allclose(embed(name, texts), expected, atol=1e-5)
