"""Working memory: a workspace's MEMORY.md and daily notes.

``files`` finds them, ``cleaning``, ``parts`` and ``reading`` make records of them, ``intake`` stores those, and
``following`` and ``observing`` do so again whenever a file changes.
"""
