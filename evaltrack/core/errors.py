import difflib
from collections.abc import Iterable

from evaltrack.core.wording import some_of


class InputError(Exception):
    """A mistake in what the user gave. The message names the cause and the remedy, and is shown with no traceback."""


def unknown(what: str, name: str, known: Iterable[str], remedy: str = "") -> InputError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {some_of(choices, 30)}. {remedy}".strip())


class Diverged(Exception):
    """Training met a loss that is not finite."""
