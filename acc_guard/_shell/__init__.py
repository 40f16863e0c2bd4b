"""Reads a shell command without running it, for effects, failures, lessons, rules and evidence alike.

``parser`` splits the text into simple commands, ``invocations`` says which program each of them starts, and ``roles``
says what that program is for. ``matching`` compares a text with a rule's command, in any of its ``spellings``. A hook
loads this package before every command, so it imports little.
"""
