"""Keeping the secrets in a URL out of everything that is stored or shown."""

import hashlib
import os
import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"
# People leave @, / and # in passwords unescaped, so a password runs up to the last @.
_PASSWORD = re.compile(rf"({_SCHEME}[^\s:/@\[]*):(?!\d+/[^@]*\?).*@")
_OPTION = re.compile(
    r"(?<=[?&;])[\w.-]*(password|passwd|pwd|secret|token|signature|credential|key|odbc_connect)"
    r"[\w.-]*=[^&]*&?",
    re.IGNORECASE,
)


def is_url(location: str) -> bool:
    return re.match(_SCHEME, location) is not None


def redact(text: str) -> str:
    """`text` without the passwords, keys and tokens of any URL in it."""
    return re.sub(rf"{_SCHEME}\S+", lambda url: _without_secrets(url[0]), text)


def withhold(location: str) -> str:
    """The location to store. Its secrets stay in this process's environment, for `reveal`."""
    if not is_url(location):
        return location
    if (public := _without_secrets(location)) != location:
        os.environ[_variable(public)] = location
    return public


def reveal(location: str) -> str:
    """The location as it was given to `withhold`, in this process or the one that started it."""
    return os.environ.get(_variable(location), location)


def _without_secrets(url: str) -> str:
    return _OPTION.sub("", _PASSWORD.sub(r"\1@", url)).rstrip("?&")


def _variable(location: str) -> str:
    return f"ME2VEC_WITHHELD_{hashlib.sha256(location.encode()).hexdigest()[:16].upper()}"
