"""The one error that a user can mend."""


class InputError(ValueError):
    """The data, flags or settings are wrong. The message names the cause and the remedy."""
