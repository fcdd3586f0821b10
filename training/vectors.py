"""A vector for each word on its own, from a multilingual sentence encoder. They are kept in the user's cache."""

import json
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from platformdirs import user_cache_path
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional

from policies.injection.second_tier import HEAD_ENCODER

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_LAYERS, _HEADS = 12, 12
_OTHER_LATIN_WORDS = 7000


def common_words() -> list[str]:
    """The whole words that two encoders' tokenizers know, the commonest first."""
    english, pieces = (
        json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())["model"]["vocab"]
        for name in (HEAD_ENCODER, ENCODER)
    )
    starts = [piece[1:].lower() for piece, _ in sorted(pieces, key=lambda each: -each[1]) if piece[0] == "▁"]
    return [
        *(word for word in english if re.fullmatch("[a-z]+", word)),
        *(word for word in starts if re.fullmatch("[а-яё]+", word)),
        *[word for word in starts if re.fullmatch("[a-zäöüßéèáíóñ]+", word)][:_OTHER_LATIN_WORDS],
    ]


def word_vectors(words: list[str]) -> NDArray[np.float32]:
    path = user_cache_path("tidegate", ensure_exists=True) / "word-vectors.npz"
    known = {}
    if path.exists():
        with np.load(path) as stored:
            known = dict(zip(stored["words"].tolist(), stored["vectors"], strict=True))
    if missing := [word for word in words if word not in known]:
        known |= _encode(missing)
        np.savez(path, words=list(known), vectors=np.array(list(known.values())))
    return np.array([known[word] for word in words])


def _encode(words: list[str]) -> dict[str, NDArray[np.float32]]:
    settings = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    settings.padding = settings.truncation = None
    tokenizer, weights = settings.compile(), load_file(hf_hub_download(ENCODER, "model.safetensors"))
    by_length = defaultdict(dict)
    for word in words:
        ids = list(tokenizer.encode(word).ids)
        by_length[len(ids)][word] = ids
    vectors = {}
    for alike in by_length.values():
        batches = torch.tensor(list(alike.values())).split(256)
        vectors.update(zip(alike, torch.cat([_bert(weights, ids) for ids in batches]).numpy(), strict=True))
    return vectors


def _bert(weights: dict[str, torch.Tensor], ids: torch.Tensor) -> torch.Tensor:
    """Written out because `transformers` needs an older `tokenizers` than Tidegate does."""

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(x, scale.shape, scale, shift, 1e-12)

    word, place, kind = (weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type"))
    x = norm("embeddings", word[ids] + place[: ids.shape[1]] + kind[0])
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        parts = (linear(f"{layer}.attention.self.{name}", x) for name in ("query", "key", "value"))
        mixed = functional.scaled_dot_product_attention(*(p.unflatten(2, (_HEADS, -1)).transpose(1, 2) for p in parts))
        x = x + linear(f"{layer}.attention.output.dense", mixed.transpose(1, 2).flatten(2))
        x = norm(f"{layer}.attention.output", x)
        x = x + linear(f"{layer}.output.dense", functional.gelu(linear(f"{layer}.intermediate.dense", x)))
        x = norm(f"{layer}.output", x)
    return x.mean(1)
