"""Full-text search: named collections in one SQLite file of the store, which can always be built again."""
