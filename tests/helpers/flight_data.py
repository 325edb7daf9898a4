"""Generated drone photos, videos and flight logs with known ground truth."""

import json
import math
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

from firenet_tf.metadata import ModelMetadata

LAT = 46.0
LON = 7.0
METERS_PER_DEGREE = 111_151.3, 77_463.3
"""Of latitude and of longitude at `LAT`, from the WGS 84 tables."""


def offset_to_lat_lon(north_m, east_m):
    return LAT + north_m / METERS_PER_DEGREE[0], LON + east_m / METERS_PER_DEGREE[1]


def lat_lon_to_offset(lat, lon):
    return (lat - LAT) * METERS_PER_DEGREE[0], (lon - LON) * METERS_PER_DEGREE[1]


def generate_ground_image(width, height, *fires):
    """Return a green texture with ORB features, and a red disc for each of `fires`: x, y and an optional radius."""
    rgb = np.zeros((height, width, 3), np.uint8)
    rgb[..., 1] = cv2.resize(
        np.random.default_rng(1).integers(0, 256, (height // 8, width // 8), np.uint8), (width, height), interpolation=0
    )
    for fire in fires:
        cv2.circle(rgb, fire[:2], fire[2] if fire[2:] else 14, (255, 60, 0), cv2.FILLED)
    return rgb


class RedChannelRunner:
    """Predicts fire from the red channel, so that flight tests do not depend on the weights."""

    metadata = ModelMetadata(name="red", input_px=256)

    def __call__(self, rgb):
        red = cv2.resize(rgb, (64, 64), interpolation=cv2.INTER_AREA)[..., 0] / 256
        return np.dstack([red, 0 * red])


def format_xmp(width_px, north_m=0, east_m=0, height=50, yaw=0.01, pitch=-90, focal_px=400, **other_fields):
    """Return DJI's XMP packet for a camera at that pose. A field that is None is left out."""
    lat, lon = offset_to_lat_lon(north_m, east_m)
    fields = {
        "GpsLatitude": lat,
        "GpsLongitude": lon,
        "RelativeAltitude": height,
        "GimbalYawDegree": yaw,
        "GimbalPitchDegree": pitch,
        "CalibratedFocalLength": focal_px,
        "CalibratedOpticalCenterX": width_px / 2,
        **other_fields,
    }
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in fields.items() if value is not None)
    return f"<rdf:Description {attributes}/>".encode()


def write_photo(path, image, *pose, **fields):
    """`pose` and `fields` are the arguments of `format_xmp`."""
    Image.fromarray(image).save(path, xmp=format_xmp(image.shape[1], *pose, **fields), quality=92)
    return path


def write_video(path, frames, times=None, codec="libx264", rotation=0, flags="faststart", subtitles=None):
    with av.open(path, "w", options={"movflags": flags} if flags else {}) as container:
        height, width = frames[0].shape[:2]
        options = {"preset": "ultrafast", "g": "10", "x265-params": "log-level=none"}
        stream = container.add_stream(codec, 10, options, width=width, height=height, time_base=Fraction(1, 1000))
        if rotation:
            stream.set_display_rotation(rotation)
        track = container.add_mux_stream("subrip", time_base=Fraction(1, 1000)) if subtitles else None
        for index, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            frame.time_base = Fraction(1, 1000)
            frame.pts = round(1000 * (times[index] if times else index / 10))
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        for second, text in enumerate(subtitles or ()):
            packet = av.Packet(text.encode())
            packet.stream = track
            packet.time_base = Fraction(1, 1000)
            packet.duration = 1000
            packet.pts = packet.dts = 1000 * second
            container.mux(packet)
    return path


def format_srt_entry(north_m=0, east_m=0, height=50, yaw=0, pitch=-90):
    lat, lon = offset_to_lat_lon(north_m, east_m)
    focal_mm = 400 / 320 * 43.27 / math.hypot(1, 3 / 4)  # 400 px in a frame 320 wide.
    position = f"[latitude: {lat:.7f}] [longitude: {lon:.7f}]"
    gimbal = f"[gb_yaw: {yaw} gb_pitch: {pitch} gb_roll: 0]"
    return f"[focal_len: {focal_mm:.2f}] {position} [rel_alt: {height} abs_alt: 9] {gimbal}"


def write_srt(path, texts):
    cues = (f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\n{text}\n\n" for n, text in enumerate(texts))
    path.write_text("".join(cues), encoding="utf-8")
    return path


def read_results(output_directory):
    """Return the lines of detections.jsonl, and the features of events.geojson."""
    lines = [json.loads(line) for line in (output_directory / "detections.jsonl").read_text().splitlines()]
    return lines, json.loads((output_directory / "events.geojson").read_text())["features"]
