"""Long conversations (LoCoMo), through ``memory.add`` and ``memory.search``: is the evidence among the first ten?"""

import re
import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from acc_guard import Guard
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Row = dict[str, Any]
_TOP = 10
_TUNING = 2
"""The ranking was chosen on the file's first conversations."""
_MODEL = "Xenova/all-MiniLM-L6-v2"


def run(options: Options) -> Iterator[Table]:
    path = options.trajectories and options.trajectories.with_name("locomo.jsonl")
    if path is None or not path.is_file():
        return
    talks = read_rows(path)
    if options.quick:
        talks = [{**talk, "turns": talk["turns"][:40]} for talk in talks]
    methods: dict[str, tuple[Callable[[_Row], list[float]], str]] = {
        "plain FTS5 BM25": (_plain, ""),
        "memory.search": (lambda talk: _ours(talk, _in_full), "0.70"),
        "memory.search, no speakers or captions": (lambda talk: _ours(talk, lambda turn: str(turn["text"])), ""),
    }
    if model := None if options.quick else _mini_lm():
        methods["memory.search with all-MiniLM-L6-v2"] = (lambda talk: _ours(talk, _in_full, model), "0.75")
    rows = []
    for name, (method, target) in methods.items():
        shares = [method(talk) for talk in talks]
        rows.append([name, *map(_mean, (shares[:_TUNING], shares[_TUNING:], shares)), target])
    yield Table(
        f"LoCoMo: share of a question's evidence in the top {_TOP}",
        ["method", "tuning", "held out", "all", "target"],
        rows,
        f"{sum(map(len, shares))} questions about {len(talks)} conversations."
        + ("" if model else " The row with vectors needs a full run, onnxruntime, tokenizers and huggingface_hub."),
    )


def _mean(shares: list[list[float]]) -> str:
    return f"{statistics.mean(share for talk in shares for share in talk):.3f}" if any(shares) else ""


def _in_full(turn: _Row) -> str:
    return f"{turn['speaker']}: {turn['text']} {turn.get('caption') or ''}"


def _shares(talk: _Row, find: Callable[[str], list[str]]) -> list[float]:
    known = {turn["id"] for turn in talk["turns"]}
    asked = [(one["question"], set(one["evidence"])) for one in talk["questions"] if known & set(one["evidence"])]
    return [len(evidence.intersection(find(question))) / len(evidence) for question, evidence in asked]


def _ours(talk: _Row, text_of: Callable[[_Row], str], embeddings: Any = None) -> list[float]:
    with tempfile.TemporaryDirectory(prefix="acc-guard-", ignore_cleanup_errors=True) as folder:
        memory = Guard(workspace=folder, embeddings=embeddings).memory
        for turn in talk["turns"]:
            at = datetime.strptime(turn["date"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            memory.add(text_of(turn), at=at, source=turn["id"])
        return _shares(talk, lambda question: [hit.source for hit in memory.search(question, limit=_TOP)])


def _plain(talk: _Row) -> list[float]:
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE turns USING fts5(id UNINDEXED, text)")
        index.executemany("INSERT INTO turns VALUES (?, ?)", [(turn["id"], _in_full(turn)) for turn in talk["turns"]])

        def find(question: str) -> list[str]:
            words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
            return [id_ for (id_,) in index.execute("SELECT id FROM turns(?) ORDER BY rank LIMIT ?", (words, _TOP))]

        return _shares(talk, find)


def _mini_lm() -> Any:
    """The ONNX build, which needs no PyTorch. None without its packages."""
    from importlib import import_module

    from langchain_core.embeddings import Embeddings

    try:
        onnx, tokenizers, hub, numpy = map(import_module, ("onnxruntime", "tokenizers", "huggingface_hub", "numpy"))
    except ImportError:
        return None
    tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Needed from tokenizers 1.0.
    settings = onnx.SessionOptions()
    settings.intra_op_num_threads = 1
    network = onnx.InferenceSession(hub.hf_hub_download(_MODEL, "onnx/model.onnx"), settings)

    class MiniLM(Embeddings):
        def embed_documents(self, texts: list[str]) -> list[list[float]]:
            return list(map(self.embed_query, texts))

        def embed_query(self, text: str) -> list[float]:
            # Token 0 is padding. The model reads at most 256.
            ids = numpy.array([[id_ for id_ in tokenizer.encode(text).ids if id_][:256]], dtype="int64")
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            return list(network.run(None, inputs)[0][0].mean(axis=0).tolist())

    model = MiniLM()
    model.embed_query("A search would hide a failure here, and go on by words alone.")
    return model
