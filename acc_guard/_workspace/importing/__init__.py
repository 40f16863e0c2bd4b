"""Importing other systems' files: finding them, telling their kind, and storing what they hold."""
