"""Keeping the passwords in URLs out of messages and listings."""

import re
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
