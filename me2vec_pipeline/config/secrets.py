"""Keeping the secrets in an input's address out of everything that is stored or shown."""

import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from me2vec_pipeline.errors import UserError

if TYPE_CHECKING:
    from sqlalchemy import URL

_SCHEME = r"[A-Za-z][\w+.-]*://"
_SECRET_WORDS = "pass(word|wd|phrase)|pwd|secret|token|signature|credential"
_SECRET_NAME = rf"[\w.-]*({_SECRET_WORDS}|key|odbc_connect)[\w.-]*"
_SECRET_OPTION = re.compile(rf"(?<=[?&;]){_SECRET_NAME}\s*=[^&]*&?", re.IGNORECASE)
_CONNECTION_STRING = re.compile(rf"@|://|jdbc:|({_SECRET_WORDS})\w*\s*=", re.IGNORECASE)
_NOT_AN_ADDRESS = (
    "The input is no file or folder, and no URL such as postgresql://user@host/database?schema=cdm. "
    "It is not shown, since it may hold a password. Give a password in ME2VEC_DATABASE_PASSWORD, "
    "and write any other @ in a URL as %40."
)


def is_url(location: str) -> bool:
    return re.match(_SCHEME, location) is not None


def is_bucket(location: str) -> bool:
    return location.lower().startswith("s3://")


def withhold(location: str, folder: Path = Path()) -> str:
    """The location to store and show. Its secrets stay in this process's environment, for `reveal`.

    A relative path starts from `folder`.
    """
    if is_bucket(location):
        if re.match("[^/]*[:@]", location.partition("://")[2]) or _SECRET_OPTION.search(location):
            raise UserError(
                "An s3:// address takes no keys. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
    elif is_url(location):
        public = without_secrets(_parsed(location))
        if has_secrets(location):
            os.environ[_variable(public)] = location
        return public
    elif _CONNECTION_STRING.search(location):
        start = os.path.expanduser(Path(location).parts[0])  # noqa: PTH111
        if not os.path.exists(folder / start):  # noqa: PTH110 (Path's would quote a long one)
            raise UserError(_NOT_AN_ADDRESS)
    return location


def reveal(location: str) -> "URL":
    """The URL as it was given to `withhold`, in this process or the one that started it."""
    return _parsed(os.environ.get(_variable(location), location))


def has_secrets(location: str) -> bool:
    if not is_url(location) or is_bucket(location):
        return False
    url = _parsed(location)
    return without_secrets(url) != url.render_as_string(hide_password=False)


def without_secrets(url: "URL") -> str:
    options = {k: v for k, v in url.query.items() if not re.fullmatch(_SECRET_NAME, k, re.I)}
    public = url.create(
        url.drivername, url.username, None, url.host, url.port, url.database, options
    )
    return public.render_as_string()


def redact(text: str) -> str:
    """A last guard for other programs' words, which may quote a URL that we did not give them."""

    def cleaned(url: re.Match) -> str:
        return _SECRET_OPTION.sub("", re.sub(r"(://[^:/\[]*):.*@", r"\1@", url[0])).rstrip("?&")

    return re.sub(rf"{_SCHEME}\S+", cleaned, text)


def _parsed(location: str) -> "URL":
    """Refuses a URL in which SQLAlchemy would take part of a password for something public."""
    import sqlalchemy as sa

    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise UserError(_NOT_AN_ADDRESS) from None
    # It ends a password at the first @, and looks for that @ even among the options.
    at_in_password = url.password is not None and "@" in location.split(":", 2)[2].partition("@")[2]
    misplaced = unquote(f"{url.username} {url.password or ''} {without_secrets(url)}")
    if at_in_password or _SECRET_OPTION.search(misplaced):
        raise UserError(_NOT_AN_ADDRESS)
    return url


def _variable(location: str) -> str:
    return f"ME2VEC_WITHHELD_{hashlib.sha256(location.encode()).hexdigest()[:16].upper()}"
