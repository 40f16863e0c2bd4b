"""Making each write happen once.

``claims`` takes a call through the ``ledger``. ``subject`` says when two calls are the same write, ``conversation``
where they meet, and ``lookups`` what a later read shows about one whose outcome is unknown.
"""
