"""Asks the models that the user has configured."""
