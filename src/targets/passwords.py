"""Keeping the passwords in URLs out of messages, listings and pickles."""

import os
import re
from typing import Any
from urllib.parse import unquote

# Up to the last @, so that a password with an unescaped @ or / is covered too
_PASSWORDS = re.compile(r"://[^:/@\s]*:(.+)@|[?&](?:ssl)?password=([^&\s]+)")
_BARE = re.compile(r"rediss?://([^:@\s]+)@")  # the colon forgotten


def without_password(text: str, *, of: str | None = None) -> str:
    """Hides the passwords of the URL `of`, or of the text itself."""
    secrets = {secret for found in _PASSWORDS.findall(text if of is None else of) for secret in found if secret}
    secrets |= set(_BARE.findall(text if of is None else of))
    # A parser that stumbles on such a character quotes the password in pieces
    secrets |= {piece for secret in secrets for piece in re.split(r"[/#?@]", secret) if len(piece) > 3}
    for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


class _SecretUrl(str):
    """It is pickled as its variable's name, since a pickle may be saved or passed on."""

    variable: str

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return url_from_environment, (self.variable,)


def url_from_environment(variable: str) -> str | None:
    if (url := os.environ.get(variable, "")) == without_password(url):
        return url or None
    secret = _SecretUrl(url)
    secret.variable = variable
    return secret
