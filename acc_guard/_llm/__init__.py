"""Asking a model: a question and a schema in, validated JSON or None out."""

__all__ = ["Jobs", "Models", "is_chat_model"]
