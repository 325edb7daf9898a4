"""Removes credentials and stream keys from a URL."""

import re

REDACTED = "***"
_HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?")
_PLAIN_SEGMENT = re.compile(r"([A-Z]?[a-z]{1,11})?\d{0,3}(\.[a-z]{2,4}\d?)?")
"""Such as "live", "Channels", "101" or "stream1.sdp"."""


def redact_url(url: str) -> str:
    """Return `url` without its user, password and query, and with possible keys in its path redacted."""
    scheme, _, remainder = url.partition("://")
    remainder = re.sub(r"\?[^/]*=[^/]*@[^/]*$", "", remainder)  # This @ is in the query.
    authority = re.split(r"[/?#]", remainder)[0]
    if "@" in remainder and _HOST.fullmatch(authority):
        if ":" in authority:  # Either host:port, or a user and the start of a password.
            return f"{scheme}://{REDACTED}"
    else:
        remainder = remainder.rpartition("@")[2]  # A password may contain any character.
    host, *segments = re.split(r"[?#;\s]", remainder)[0].split("/")
    for index, segment in enumerate(segments):
        follows_application = index > 0 and (scheme.lower().startswith("rtmp") or segments[0] == "live")
        if segment and (follows_application or not _PLAIN_SEGMENT.fullmatch(segment)):
            segments[index:] = [REDACTED]
            break
    return f"{scheme}://" + "/".join([host, *segments])
