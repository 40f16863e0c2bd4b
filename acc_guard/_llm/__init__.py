"""Asking a model: a question and a schema in, validated JSON or None out."""

from acc_guard._llm.chain import Models
from acc_guard._llm.chat import is_chat_model

__all__ = ["Models", "is_chat_model"]
