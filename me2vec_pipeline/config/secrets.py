"""Keeping the secrets in a URL out of everything that is stored or shown."""

import hashlib
import os
import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"
# People leave @, / and # in passwords unescaped, so a password runs up to the last @.
_PASSWORD = re.compile(rf"({_SCHEME}[^\s:/@\[]*):(?!\d+/[^@]*\?)\S*@")
_OPTION = re.compile(
    r"(?<=[?&;])[\w.-]*(password|passwd|pwd|secret|token|signature|credential|key|odbc_connect)"
    r"[\w.-]*=[^&\s]*&?",
    re.IGNORECASE,
)


def is_url(location: str) -> bool:
    return re.match(_SCHEME, location) is not None


def redact(text: str) -> str:
    """`text` without the passwords, keys and tokens of any URL in it."""
    return re.sub(
        rf"{_SCHEME}\S+",
        lambda url: _OPTION.sub("", _PASSWORD.sub(r"\1@", url[0])).rstrip("?&"),
        text,
    )


def withhold(location: str) -> str:
    """The location to store. Its secrets stay in this process's environment, for `reveal`."""
    if not is_url(location):
        return location
    if (public := redact(location.replace(" ", "%20")).replace("%20", " ")) != location:
        os.environ[_variable(public)] = location
    return public


def reveal(location: str) -> str:
    """The location as it was given to `withhold`, in this process or the one that started it."""
    return os.environ.get(_variable(location), location)


def _variable(location: str) -> str:
    return f"ME2VEC_WITHHELD_{hashlib.sha256(location.encode()).hexdigest()[:16].upper()}"
