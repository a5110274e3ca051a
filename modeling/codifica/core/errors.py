"""The one error that users are meant to read."""


class CodificaError(ValueError):
    """Bad input or a wrong call. The message names the place and the cause, and quotes no patient text."""
