"""Writes our files into a workspace, and imports the files of other systems from it."""
