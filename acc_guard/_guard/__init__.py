"""Joins healing, the checks and the memory into the public API, and holds what all hosts' adapters share.

``guard`` has the ``Guard``, ``decorator`` has ``@self_heal``, and ``run`` has an agent's turn in any host. The
``langchain_`` modules let a decorated function behave inside LangChain, and import it only once it is running.
"""
