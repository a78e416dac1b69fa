"""What the output of every command shares."""

import msgspec

WIDTH = 110
"""Paragraphs are wrapped at this many characters."""


def escaped(text: object) -> str:
    """Spell out unprintable characters, so that a record cannot move the cursor, colour the screen or start a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Such as `1 label` or `1,200 labels`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def as_json(result: object) -> str:
    """The output of `--json`."""
    return msgspec.json.format(msgspec.json.encode(result)).decode()
