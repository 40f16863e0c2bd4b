"""What a store keeps in memory."""

import sqlite3

from tests.store.parts import fail, guard_on


def test_the_page_cache_of_each_file_is_at_most_2_mb(store, monkeypatch):
    connect, connections = sqlite3.connect, []

    def watched(target, **options):
        connection = connect(target, **options)
        if "cache.db" in str(target):
            connections.append(connection)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    guard = guard_on(store)
    fail(guard)

    assert len(connections) == 2
    for connection in connections:
        [(size,)] = connection.execute("SELECT cache_size * page_size FROM pragma_cache_size, pragma_page_size")
        assert 0 < size <= 2 * 2**20
