"""Serves a review on loopback, to its own page only."""

import json
import mimetypes
import re
from http import HTTPStatus
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from pydantic import BaseModel, Field, ValidationError

from firenet_tf.flight.review.decisions import Verdict
from firenet_tf.flight.review.exclusions import MAX_NAME_LENGTH
from firenet_tf.flight.review.session import ReviewSession, UnknownEventError
from firenet_tf.flight.writers.formatting import describe_exception
from firenet_tf.flight.writers.report.images import resolve_image_path
from firenet_tf.utils.http import LoopbackHandler, LoopbackServer

MAX_BODY_BYTES = 16_384
MAX_NOTE_LENGTH = 2000
MAX_ZONE_RADIUS_M = 5000


class _DecisionRequest(BaseModel, extra="forbid"):
    key: str
    review: Verdict | None = None
    note: Annotated[str, Field(max_length=MAX_NOTE_LENGTH)] | None = None


class _ZoneRequest(BaseModel, extra="forbid", str_strip_whitespace=True):
    key: str
    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
    radius_m: Annotated[float, Field(ge=1, le=MAX_ZONE_RADIUS_M)]


class _ZoneRemovalRequest(BaseModel, extra="forbid"):
    id: str


class ReviewServer(LoopbackServer):
    def __init__(self, session: ReviewSession, port: int) -> None:
        super().__init__(port, _Handler)
        self.session = session


class _Handler(LoopbackHandler):
    server: ReviewServer

    def do_GET(self) -> None:
        self._handle_request()

    def do_POST(self) -> None:
        self._handle_request()

    def _handle_request(self) -> None:
        path = unquote(self.path.partition("?")[0], errors="surrogateescape")
        try:
            if not self.is_own_origin():
                self.send_text(HTTPStatus.FORBIDDEN, f"only the page at {self.server.url} may make requests")
            elif self.command == "GET":
                self._handle_get(path)
            else:
                self._handle_post(path)
        except ConnectionError, TimeoutError:
            pass  # A browser closes the connection whenever the user seeks in a video.
        except UnknownEventError as error:
            self.send_text(HTTPStatus.CONFLICT, str(error))
        except ValidationError as error:
            first_error = error.errors()[0]
            self.send_text(HTTPStatus.BAD_REQUEST, " ".join([*map(str, first_error["loc"]), first_error["msg"]]))
        except Exception as error:
            self.send_text(HTTPStatus.INTERNAL_SERVER_ERROR, describe_exception(error))

    def _handle_get(self, path: str) -> None:
        session = self.server.session
        if path == "/":
            self.send_content(HTTPStatus.OK, "text/html; charset=utf-8", session.render_page())
        elif path.startswith("/sources/"):
            self._send_media(Path(session.find_event(path.removeprefix("/sources/")).get("picture_path") or ""))
        elif "\0" not in path and (picture_path := resolve_image_path(session.directory, path.removeprefix("/"))):
            self._send_media(picture_path)
        else:
            self.send_text(HTTPStatus.NOT_FOUND, "there is no such page")

    def _handle_post(self, path: str) -> None:
        session = self.server.session
        length = self.headers.get("Content-Length", "")
        if self.headers.get_content_type() != "application/json":
            self.send_text(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Type must be application/json")
            return
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            self.send_text(HTTPStatus.CONTENT_TOO_LARGE, f"Content-Length must be at most {MAX_BODY_BYTES}")
            return
        body = self.rfile.read(int(length))
        response = {}
        if path == "/decisions":
            decision = _DecisionRequest.model_validate_json(body)
            response = session.record_decision(decision.key, decision.model_dump(exclude={"key"}, exclude_unset=True))
        elif path == "/zones":
            zone = _ZoneRequest.model_validate_json(body)
            session.add_circular_zone(zone.key, zone.name, zone.radius_m)
        elif path == "/zones/remove":
            session.remove_zone(_ZoneRemovalRequest.model_validate_json(body).id)
        else:
            self.send_text(HTTPStatus.NOT_FOUND, "there is no such page")
            return
        self.send_content(HTTPStatus.OK, "application/json", json.dumps(response).encode())

    def _send_media(self, path: Path) -> None:
        """Send a photo or a video, or the byte range of it that a browser requests in order to seek."""
        media_type = mimetypes.guess_file_type(path)[0] or ""
        if not (re.fullmatch(r"(image|video)/[\w.-]+", media_type) and path.is_file()):
            self.send_text(HTTPStatus.NOT_FOUND, f"{path} is no longer there, or is not a photo or a video")
            return
        with path.open("rb") as file:
            size = path.stat().st_size
            span = range(size)
            status = HTTPStatus.OK
            headers = {"Accept-Ranges": "bytes"}
            if match := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", self.headers.get("Range", "")):
                span = span[int(match[1]) : int(match[2] or size) + 1]
                status = HTTPStatus.PARTIAL_CONTENT if span else HTTPStatus.RANGE_NOT_SATISFIABLE
                headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{size}" if span else f"bytes */{size}"
            self.send_headers(status, media_type, len(span), headers)
            if span:
                self.connection.sendfile(file, span.start, len(span))
