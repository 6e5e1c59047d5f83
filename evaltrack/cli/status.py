"""Exit statuses other than 0."""

SOME_FAILED = 1
WRONG_INPUT = 2
INTERRUPTED = 130
