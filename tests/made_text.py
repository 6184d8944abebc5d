"""A tiny sentence model with random weights, and texts that it can tell apart by their words."""

import json

import numpy as np
import pandas as pd
import torch
import transformers

TOPICS = [
    *("apple", "bank", "cloud", "dance", "engine", "forest", "garden"),
    *("harbour", "island", "jacket", "kitchen", "lemon", "market", "night"),
]
ENDINGS = ("", "s", "ed", "ing")
FILLERS = ["the", "my", "please", "about", "query", ":", "=", ",", '"']
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *(t + e for t in TOPICS for e in ENDINGS)]


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def modules(*kinds):
    return [
        {"name": str(n), "path": f"{n}_{kind}" if n else "", "type": f"sentence_transformers.models.{kind}"}
        for n, kind in enumerate(["Transformer", *kinds])
    ]


def make_sentence_model(folder, files=None, words=WORDS):
    """Write a one-layer BERT in which the words of a topic lie together, and return its encoder name."""
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "num_hidden_layers": 1}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.BertModel(
            transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=64, **sizes)
        )
        topics = torch.randn(len(TOPICS), 32).repeat_interleave(len(ENDINGS), 0)
        model.embeddings.word_embeddings.weight.data[-len(topics) :] += 0.05 * topics
    model.save_pretrained(folder)
    write_files(folder, {"vocab.txt": "\n".join(words)})
    transformers.BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    usual = {
        "modules.json": modules("Pooling", "Normalize"),
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 16},
    }
    write_files(folder, usual | (files or {}))
    return f"hf:{folder}"


def in_cyrillic(text):
    """The text with a Cyrillic letter for each Latin one in lower case."""
    return text.translate(str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхижклмнопщрстувшчыз"))


def make_default_models(folder, monkeypatch):
    """Put tiny models in the place of the English and the multilingual default, and let `fit` speak."""
    english = make_sentence_model(folder / "english")
    russian = make_sentence_model(folder / "russian", words=[*map(in_cyrillic, WORDS)])
    for module in ("pretrained.sentences.scripts", "defaults.text", "data.tables.columns.text"):
        monkeypatch.setattr(f"taskwise.{module}.USUAL_MODEL", english)
    monkeypatch.setattr("taskwise.pretrained.sentences.scripts.MULTILINGUAL_MODEL", russian)
    monkeypatch.delenv("TASKWISE_QUIET", raising=False)
    return english, russian


def make_texts(topics=TOPICS[:3], each=5, seed=0):
    """A table of `message` and `topic`: three words of the topic among a few fillers."""
    random, rows = np.random.default_rng(seed), []
    for topic in np.repeat(topics, each).tolist():
        words = [topic + ending for ending in random.choice(ENDINGS, 3)]
        words += random.choice(FILLERS[:4], random.integers(1, 4)).tolist()
        rows.append((" ".join(random.permutation(words)), topic))
    return pd.DataFrame(rows, columns=["message", "topic"])
