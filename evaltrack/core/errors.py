import difflib
from collections.abc import Collection, Iterable


class InputError(Exception):
    """A mistake in what the user gave. The message names the cause and the remedy, and is shown with no traceback."""


def some_of(names: Collection[str], limit: int = 5) -> str:
    shown = ", ".join(list(names)[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def unknown(what: str, name: str, known: Iterable[str], remedy: str = "") -> InputError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}. {remedy}".strip())
