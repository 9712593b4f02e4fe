"""The errors that users see. Their messages never hold a patient's values."""


class UserError(Exception):
    """A mistake in the input or the settings, with a message that says how to mend it."""


class NotEnoughData(UserError):
    """The data is sound, but there is too little of it for what was asked."""


class NotApplicable(Exception):
    """The source lacks what a check or an experiment needs."""


def describe(error: Exception) -> str:
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"A file could not be read or written: {error.strerror or error}{where}."
    return str(error)
