import json
from datetime import datetime

import pytest

from firenet_tf.tracking.snapshot import dump_tracker, load_tracker
from tests.helpers.simulation import Camera, Flame, Flight


def add_photo(flight, north_m):
    camera = Camera(north_m)
    flame = Flame(north_m, 0)
    return flight.add_image(camera, [flame], camera.build_pose(timestamp=datetime(2026, 8, 1, 14)))[flame]


def test_load_tracker_continues_events():
    original = Flight()
    add_photo(original, 0)
    add_photo(original, 500)
    state = json.loads(json.dumps(dump_tracker(original.tracker)))
    restored = Flight(tracker=load_tracker(state), image_count=original.image_count)
    for flight in original, restored:
        assert add_photo(flight, 1) == 1
        assert add_photo(flight, 1000) == 3
    assert restored.list_events() == original.list_events()


def test_load_tracker_rejects_invalid_state():
    with pytest.raises(ValueError, match="tracks"):
        load_tracker({"events": [{"id": 1}]})
