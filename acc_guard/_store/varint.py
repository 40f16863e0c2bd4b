"""SQLite's integers of variable length."""


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and where the next begins. Raises IndexError if it is cut off."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9
