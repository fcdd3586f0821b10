"""Loads a transformer in ONNX form with its tokenizer. Needs `tidegate[models]`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FILES = ("model.onnx", "tokenizer.json", "config.json")


class OnnxModel:
    def __init__(self, source: str) -> None:
        """`source` is a folder or a hub name. Raises ValueError if no model can be loaded from it."""
        try:
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError:
            raise ValueError("a model needs the extra packages: pip install 'tidegate[models]'") from None
        folder = Path(source) if Path(source).is_dir() else _download(source)
        model, tokenizer, config = (_locate(folder, name, source) for name in _FILES)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores serve requests
        try:
            self.config: dict[str, Any] = json.loads(config.read_bytes())
            settings = Tokenizer.from_file(tokenizer)
            settings.padding = settings.truncation = None
            self.tokenizer = settings.compile()
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # neither library's errors have a narrower base
            raise ValueError(f"the model `{source}` cannot be read: {error}") from None
        self._inputs = [each.name for each in self._session.get_inputs()]

    @property
    def labels(self) -> list[str]:
        labels = self.config.get("id2label", {})
        return [labels[str(index)] for index in range(len(labels))]

    def run(self, ids: Sequence[int]) -> NDArray[np.float32]:
        """The first output for one sequence of tokens. Blocks for a long time: call it from a thread."""
        batch = np.array([ids], np.int64)
        inputs = {"input_ids": batch, "attention_mask": np.ones_like(batch), "token_type_ids": np.zeros_like(batch)}
        output: NDArray[np.float32] = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return output


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=[*_FILES, *(f"onnx/{file}" for file in _FILES)]))
    except (OSError, ValueError) as error:
        raise ValueError(f"the model `{name}` is no folder and could not be downloaded: {error}") from None


def _locate(folder: Path, name: str, source: str) -> Path:
    for path in (folder / "onnx" / name, folder / name):
        if path.is_file():
            return path
    raise ValueError(f"the model `{source}` has no {name}; export it with `optimum-cli export onnx`")
