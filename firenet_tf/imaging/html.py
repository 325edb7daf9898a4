"""Self-contained HTML pages: Jinja templates, with images and plots embedded as data URIs."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.imaging.resize import resize_to_fit
from firenet_tf.utils.files import write_atomically
from firenet_tf.utils.typing import ImageArray

_TEMPLATES = Environment(
    loader=PackageLoader("firenet_tf"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def encode_data_uri(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URI of `media_type`."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_image_uri(image: ImageArray, max_size_px: int) -> str:
    """Return a uint8 RGB `image` as a JPEG data URI, downscaled so that no side exceeds `max_size_px`."""
    return encode_data_uri(encode_jpeg(resize_to_fit(image, max_size_px), quality=80), "image/jpeg")


def encode_figure_uri(figure: Any) -> str:
    """Return a Matplotlib `figure` as a PNG data URI. Its type is `Any` because the base install lacks Matplotlib."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return encode_data_uri(buffer.getvalue(), "image/png")


def write_html_page(path: Path, template: str, **values: Any) -> None:
    """Render the file named `template` in `templates/` with `values`, and write it to `path` atomically."""
    html = _TEMPLATES.get_template(template).render(values)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")
