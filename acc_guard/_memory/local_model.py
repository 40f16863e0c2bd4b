"""Runs a small sentence-embedding model on this machine, with ONNX Runtime. It is loaded at its first use."""

import json
import threading
from collections.abc import Container, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

DEFAULT = "Xenova/all-MiniLM-L6-v2"
"""The model that ``local`` stands for: 23 MB, under the Apache licence, and quick on one core."""
_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_HELD_TEXTS = 1024
"""The vectors of the words of so many texts stay in memory, which takes about 30 MB."""
_MISSING = (
    'memory.embeddings needs the embeddings extra: run pip install ".[embeddings]" in your clone of acc-guard, '
    "or pip install onnxruntime tokenizers huggingface-hub"
)


@cache
def local_model(name: str, workspace: Path) -> "LocalModel":
    """Return the model that the setting names: ``local``, a folder, or a model on the Hugging Face Hub."""
    folder = workspace / Path(name).expanduser()
    return LocalModel(DEFAULT if name == "local" else str(folder) if folder.is_dir() else name)


class LocalModel:
    """Offers the two methods of LangChain's ``Embeddings``, and compares texts word by word."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._lock = threading.Lock()
        self._network: Any = None
        self._words = lru_cache(_HELD_TEXTS)(self._word_vectors)

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        # One at a time: a quantized network scales by the whole batch, so a text's vector would depend on the others.
        return list(map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        tokens = self._run(text)
        vector = tokens if tokens.ndim == 1 else tokens[0] if self._by_first_token else tokens.mean(axis=0)
        return list(vector.tolist())

    def closeness(self, query: str, texts: Sequence[str], ignored: Container[str]) -> list[list[float]]:
        """Return for each text how close its nearest word comes to each word of the query. They add up to 1 at most.

        One vector for a whole text blurs its details. A word that most of the texts come close to counts for less.
        """
        import numpy

        asked = self._words(query).astype("f")
        words = [self._tokenizer.decode([id_]) for id_ in self._tokenizer.encode(query).ids]
        kept = [at for at, word in enumerate(words) if word[-1:].isalnum() and word not in ignored]
        if len(asked) != len(words) or not kept:  # Some networks give only the vector of the whole.
            return []
        cosines = numpy.array([(self._words(text) @ asked[kept].T).max(axis=0) for text in texts]).clip(0, 0.999)
        weights = 1 - cosines.mean(axis=0)
        return list((cosines * weights / weights.sum()).tolist())

    def _word_vectors(self, text: str) -> Any:
        import numpy

        tokens = numpy.atleast_2d(self._run(text))
        return (tokens / (numpy.linalg.norm(tokens, axis=1, keepdims=True) + 1e-9)).astype("float16")

    def _run(self, text: str) -> Any:
        with self._lock:
            if self._network is None:
                self._load()
        import numpy

        ids = numpy.array([self._tokenizer.encode(text).ids], dtype="int64")
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        return self._network.run(None, {each.name: given[each.name] for each in self._network.get_inputs()})[0][0]

    def _load(self) -> None:
        try:
            import onnxruntime
            import tokenizers

            folder = Path(self.model) if Path(self.model).is_absolute() else _downloaded(self.model)
        except ImportError:
            raise ImportError(_MISSING) from None
        if not (network := _network_in(folder)):
            raise FileNotFoundError(f"{self.model} needs tokenizer.json and one of {', '.join(_NETWORKS)}")
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling = folder / "1_Pooling" / "config.json"
        self._by_first_token = pooling.is_file() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # More threads spin while they wait, and slow the agent's own work.
        self._network = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])


def _network_in(folder: Path) -> Path | None:
    found = (folder / name for name in _NETWORKS if (folder / name).is_file())
    return next(found, None) if (folder / "tokenizer.json").is_file() else None


def _downloaded(model: str) -> Path:
    """Return the model's folder in the hub's cache. The network is used only if the model is not there yet."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(model, "tokenizer.json")
    if isinstance(cached, str) and _network_in(Path(cached).parent):
        return Path(cached).parent
    files = hub.list_repo_files(model)
    network = [name for name in _NETWORKS if name in files][:1]
    return Path(hub.snapshot_download(model, allow_patterns=["tokenizer.json", "1_Pooling/config.json", *network]))
