"""The public memory, where the layers and growth meet."""
