"""Writes our files into a workspace, imports the files of other systems from it, and indexes it for the search."""
