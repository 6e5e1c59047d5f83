class InputError(Exception):
    """A mistake in what the user gave. The message names the cause and the remedy, and is shown with no traceback."""
