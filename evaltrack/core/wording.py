"""Phrases that messages and reports share."""

from collections.abc import Collection


def count_of(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some_of(names: Collection[str], most: int = 5) -> str:
    """`a, b and c`, or the first few and how many more there are."""
    shown = [*list(names)[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
