"""The `evaltrack` command."""
