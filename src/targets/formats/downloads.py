"""Files at http(s) URLs. A URL's user, password and query may be secrets, and are never shown."""

import re
from pathlib import Path

from targets.errors import TargetsError

CONNECT_SECONDS = 30.0
SILENT_SECONDS = 300.0  # A query service may think for minutes before its first byte.


def is_url(name: str) -> bool:
    return re.match(r"\s*\w[\w+]+://", name) is not None


def shown(url: str) -> str:
    """Without credentials, query or fragment."""
    scheme, _, rest = url.strip().partition("://")
    place, *query = re.split(r"[?#]", rest, maxsplit=1)
    # A password with an unescaped ? or # would pass for a host, and its end for a query.
    if query and "@" in query[0] and "/" not in place:
        return "the URL"
    return f"{scheme}://{place.rpartition('@')[2]}"


def file_name(url: str) -> str:
    """Keeps the extension, from which a reader may take a hint."""
    return "download" + "".join(re.findall(r"\.\w{1,10}(?=\.|$)", shown(url).rpartition("/")[2], re.ASCII)[-2:])


def download(url: str, path: Path) -> None:
    import requests

    if not re.match(r"(?i)https?://", url := url.strip()):
        raise TargetsError(
            "only http and https URLs are read; download the file and give its path, or attach a database or a bucket"
        )
    # Compression in transit could hide that the end is missing.
    headers = {"Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, SILENT_SECONDS)) as response:
            if response.status_code != 200:
                raise TargetsError(refusal(response.status_code, next(response.iter_content(1 << 16), b"")))
            with path.open("xb") as file:
                file.writelines(response.iter_content(1 << 20))
        return
    except (requests.RequestException, ValueError) as error:
        problem = failure(error)
    raise TargetsError(problem)


def failure(error: Exception) -> str:
    """The library's messages quote the URL, so they are neither repeated nor chained."""
    import requests

    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted; check the URL, or set REQUESTS_CA_BUNDLE"
    if isinstance(error, requests.exceptions.ChunkedEncodingError | requests.exceptions.ContentDecodingError):
        return "the download is truncated; try again"
    if isinstance(error, requests.Timeout | requests.ConnectionError):
        is_silent = isinstance(error, requests.Timeout) or "timed out" in str(error)
        return f"the server {'timed out' if is_silent else 'cannot be reached'}; check the URL and the network"
    if isinstance(error, requests.TooManyRedirects):
        return "the server redirects without end; check the URL"
    return "this is not a valid URL; check it, and percent-encode any punctuation in a password"


def refusal(status: int, body: bytes) -> str:
    cure = "give a user and password in the URL or in ~/.netrc" if status in (401, 403) else "check the URL"
    # A TAP service says in the body what is wrong with a query.
    if b"QUERY_STATUS" in body:
        cure = "open the URL in a browser to see what the service says of the query"
    return f"the server answered with status {status}; {cure}"
