"""Asking a model: a question and a schema in, validated JSON or None out."""

from acc_guard._llm.chain import Models
from acc_guard._llm.chat import is_chat_model
from acc_guard._llm.jobs import Jobs

__all__ = ["Jobs", "Models", "is_chat_model"]
