"""The errors that users see. Their messages never hold a patient's values."""


class UserError(Exception):
    """A mistake in the input or the settings, with a message that says how to mend it."""


class NotEnoughData(UserError):
    """The data is sound, but there is too little of it for what was asked."""


class UnknownId(UserError):
    """`suggestions` are the nearest ids. For a patient, the message holds none of them."""

    def __init__(self, kind: str, wanted: str, suggestions: list[str]) -> None:
        self.kind, self.suggestions = kind, suggestions
        hint = f" Did you mean {' or '.join(suggestions)}?" if suggestions else ""
        private = kind == "patient"
        super().__init__(
            "There is no such patient." if private else f"There is no {kind} '{wanted}'.{hint}"
        )


class NotApplicable(Exception):
    """The source lacks what a check or an experiment needs."""


EXPECTED = (UserError, OSError, MemoryError)  # shown as one message, without a traceback
_FULL = ("No space left on device", "disk is full")  # DuckDB and SQLite give no error number


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and any(words in str(error) for words in _FULL):
        return (
            "The disk is full: No space left on device. Earlier results are whole. Free some space."
        )
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"A file could not be read or written: {error.strerror or error}{where}."
    if isinstance(error, MemoryError):
        return (
            "The machine ran out of memory. Close other programs or runs, lower "
            "reading.memory_limit_gb, or use fewer dimensions. Finished steps are kept."
        )
    return str(error)
