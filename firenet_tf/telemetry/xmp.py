"""Parses an XMP packet into its properties, identified by namespace."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

SCHEMA_PATTERNS = {
    "syntax": r"rdf-syntax-ns|^adobe:ns:meta/|^(rdf|x)/$",
    "exif": r"ns\.adobe\.com/exif/|cipa\.jp/exif/|^exif/$",
    "tiff": r"ns\.adobe\.com/tiff/|^tiff/$",
    "pix4d": r"pix4d\.com|^camera/$",
    "dji": r"drone-dji",
    "autel": r"autel|(^|/)drone/",
    "parrot": r"drone-parrot",
    "skydio": r"skydio",
    "sentera": r"sentera",
}
"""The namespace URIs of each schema, which vary with firmware. Exiv2 writes `prefix/` for a URI that it lacks."""
_PREFIX = re.compile(r"[<\s](?!xml)([A-Za-z_][\w.-]{0,40}):[A-Za-z_]", re.ASCII)
_NON_CONTENT = re.compile(r"\A[^<]+|<\?xml\s[^>]*>|<\?xpacket\s+end.*|[\x00-\x08\x0b\x0c\x0e-\x1f]", re.DOTALL)
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
MAX_DEPTH = 16


@dataclass(frozen=True)
class Xmp:
    """Properties under lowercase keys: `dji:gimbalyawdegree`, or `skydio:cameraorientationned/yaw` in a structure.

    The schema of an unlisted namespace is `unknown`. An array's items are joined by commas.
    """

    properties: dict[str, str] = field(default_factory=dict)
    parse_error: str | None = None

    def get_text(self, key: str) -> str:
        """Return the value of `key`, in any letter case, or an empty string."""
        return self.properties.get(key.lower(), "")

    def get_number(self, *keys: str) -> float | None:
        """Return the value of the first of `keys` that holds a finite number."""
        numbers = (parse_number(self.get_text(key)) for key in keys)
        return next((number for number in numbers if number is not None), None)


def parse_xmp(packet: str) -> Xmp:
    """Return the properties of `packet`, or none and a `parse_error` if it is malformed."""
    # Cameras pad packets with NUL, leave `&` in user text unescaped, and omit namespace declarations.
    content = _BARE_AMPERSAND.sub("&amp;", _NON_CONTENT.sub("", packet))
    declarations = " ".join(f'xmlns:{prefix}="{prefix}/"' for prefix in set(_PREFIX.findall(content)))
    try:
        root = ElementTree.fromstring(f"<packet {declarations}>{content}</packet>")
    except ParseError as error:
        return Xmp(parse_error=str(error).partition(":")[0])
    return Xmp(dict(_iterate_properties(root, "", MAX_DEPTH)))


def parse_number(value: Any) -> float | None:
    """Convert an EXIF or XMP value, including a rational such as `401/10`. Return None unless it is finite."""
    with suppress(ValueError, TypeError, ZeroDivisionError):
        numerator, _, denominator = value.partition("/") if isinstance(value, str) else (value, "", "")
        number = float(numerator) / float(denominator or 1)
        if math.isfinite(number):
            return number
    return None


def _iterate_properties(element: Element, key: str, remaining_depth: int) -> Iterator[tuple[str, str]]:
    """Yield the values in `element`, whose own key is `key`, in attribute or element form."""
    items = [(item.text or "").strip() for item in element.iterfind("*/{*}li")]
    if key and (text := (element.text or "").strip() or ",".join(items)):
        yield key, text
        return
    for name, value in element.attrib.items():
        if (attribute_key := _extend_key(key, name)) != key:
            yield attribute_key, value.strip()
    if remaining_depth:
        for child in element:
            yield from _iterate_properties(child, _extend_key(key, child.tag), remaining_depth - 1)


def _extend_key(parent_key: str, qualified_name: str) -> str:
    """Append a `{uri}name` to `parent_key`. The wrapper and RDF elements add nothing."""
    uri, _, name = qualified_name.lower().lstrip("{").rpartition("}")
    schema = next((schema for schema, pattern in SCHEMA_PATTERNS.items() if re.search(pattern, uri)), "unknown")
    if schema == "syntax":
        return parent_key
    return f"{parent_key}/{name}" if parent_key else f"{schema}:{name}"
