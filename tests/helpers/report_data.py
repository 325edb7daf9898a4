"""Generated results for the tests and the benchmark of the report and the review."""

import shapely

from firenet_tf.flight.writers.summary import FrameStatus, RunResults, SourceSummary
from firenet_tf.geo.pose import CameraPose
from firenet_tf.imaging.io import encode_jpeg
from tests.helpers.flight_data import generate_ground_image, offset_to_lat_lon


def build_event(event_id, north_m=0, east_m=0, **fields):
    lat, lon = offset_to_lat_lon(north_m, east_m)
    return {
        "id": event_id,
        "label": "fire",
        "level": 2,
        "lat": lat,
        "lon": lon,
        "error_m": 8.0,
        "area_m2": 4.0,
        "trend": None,
        "growth": None,
        "first_time_s": 0.0,
        "confirmed_time_s": 0.0,
        "last_time_s": 0.0,
        "first_seen": "2026-08-01T14:05:09+02:00",
        "last_seen": "2026-08-01T14:05:09+02:00",
        "source": f"DJI_{event_id:04}.JPG",
        "last_source": f"DJI_{event_id:04}.JPG",
        "pictures": 1,
        "score": 0.9,
        "drone_lat": lat,
        "drone_lon": lon,
        "picture": f"events/{event_id}.jpg",
        **fields,
    }


def build_results(events=(), photo_positions_m=((0, 0),), **fields):
    """`photo_positions_m` are north and east offsets."""
    photos = SourceSummary("Photos", is_photos=True)
    for index, position_m in enumerate(photo_positions_m):
        lat, lon = offset_to_lat_lon(*position_m)
        photos.add_frame(index, FrameStatus.CLEAR, CameraPose(lat=lat, lon=lon))
    defaults = {
        "is_finished": True,
        "events": list(events),
        "unconfirmed": [],
        "unconfirmed_omitted_count": 0,
        "not_examined": [],
        "undelivered_alerts": [],
        "write_errors": [],
        "warnings": [],
        "sources": [photos],
    }
    return RunResults(**defaults | fields)


def list_corners(north_m, east_m, width_m, height_m):
    """Return the longitude and latitude of a north-up rectangle's corners, clockwise from the top left."""
    signs = (1, -1), (1, 1), (-1, 1), (-1, -1)
    return [offset_to_lat_lon(north_m + up * height_m / 2, east_m + right * width_m / 2)[::-1] for up, right in signs]


def build_feature(north_m, east_m, width_m, height_m, **properties):
    geometry = shapely.geometry.mapping(shapely.Polygon(list_corners(north_m, east_m, width_m, height_m)))
    return {"type": "Feature", "geometry": geometry, "properties": {"area_m2": width_m * height_m, **properties}}


def build_footprint(path, north_m, east_m, width_m=40, height_m=30, **properties):
    rectangle = north_m, east_m, width_m, height_m
    defaults = {"source": path.name, "frame": None, "time_s": None, "modality": "visible", "overlay": None}
    return build_feature(*rectangle, path=str(path), corners=list_corners(*rectangle), **defaults | properties)


def build_perimeter(event_id, north_m, east_m, side_m, **properties):
    defaults = {"event": event_id, "events": [event_id], "perimeter_m": 4 * side_m, "time": None, "complete": True}
    return build_feature(north_m, east_m, side_m, side_m, **defaults | properties)


def write_images(directory, events, content=None):
    """Write `content`, or a small JPEG, to every picture path of `events`."""
    content = content or encode_jpeg(generate_ground_image(320, 240, (160, 120)))
    (directory / "events").mkdir(parents=True, exist_ok=True)
    for event in events:
        for path in filter(None, map(event.get, ("picture", "crop", "thermal_picture"))):
            (directory / path).write_bytes(content)
