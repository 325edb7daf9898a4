import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from firenet_tf import InputError
from firenet_tf.flight.results import load_results, write_results
from firenet_tf.flight.writers.directory import OutputDirectory, rotate_results
from firenet_tf.flight.writers.json_lines import LogPosition
from firenet_tf.flight.writers.summary import FrameStatus, SourceSummary
from firenet_tf.video.frame import Gap
from tests.helpers.map_simulation import Burn, MappedFlight
from tests.helpers.simulation import Camera

RESULTS_V1 = Path(__file__).parents[1] / "fixtures" / "results_v1"


def read_text_outputs(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.*") if path.suffix != ".gpkg"}


def test_load_results_round_trips(tmp_path):
    source = SourceSummary("video.mp4", gaps=[Gap(1.0, None, "it is truncated")])
    source.add_frame(0.5, FrameStatus.FIRE, Camera().build_pose())
    MappedFlight().add_image(Camera(), [Burn()]).save(
        tmp_path, sources=[source], warnings=["no log"], is_finished=False
    )
    expected = read_text_outputs(tmp_path)
    results = load_results(tmp_path)
    write_results(tmp_path, results)
    actual = read_text_outputs(tmp_path)
    assert results.sources == [source]
    assert json.loads(actual.pop("summary.json")) == json.loads(expected.pop("summary.json"))
    assert actual == expected


def test_load_results_opens_format_version_1(tmp_path):
    directory = shutil.copytree(RESULTS_V1, tmp_path / "results")
    stored_events = [
        feature["properties"] for feature in json.loads((directory / "events.geojson").read_text())["features"]
    ]
    lines = [json.loads(line) for line in (directory / "detections.jsonl").read_text().splitlines()]
    write_results(directory, load_results(directory))
    results = load_results(directory)
    assert stored_events
    assert all(stored.items() <= event.items() for stored, event in zip(stored_events, results.events, strict=True))
    assert results.examined_count == sum("regions" in line for line in lines)
    assert results.layers.coverage == []


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("events.geojson", '"format_version": 1', '"format_version": 2', "upgrade FireNet"),
        ("events.geojson", '"features": [', '"features": ', "not valid JSON"),
        ("events.geojson", '"label": "fire"', '"label": 3', "label"),
        ("perimeters.geojson", '"Polygon"', '"Point"', "geometry"),
        ("summary.json", '"sources": []', '"sources": 1', "sources"),
    ],
)
def test_load_results_rejects_corrupt_files(tmp_path, name, old, new, message):
    MappedFlight().add_image(Camera(), [Burn()]).save(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_results(tmp_path)


def test_output_directory_replays_the_lines_before_its_position(tmp_path):
    flight = MappedFlight().add_image(Camera(), [Burn()])
    expected = flight.builder.get_layers()
    flight.add_image(Camera(500), [Burn(500)])
    with closing(OutputDirectory(tmp_path, LogPosition(), (), pytest.fail)) as directory:
        directory.write_line(flight.lines[0])
        position = directory.detections.position
        directory.write_line(flight.lines[1])
    with closing(OutputDirectory(tmp_path, position, (), pytest.fail)) as directory:
        actual = directory.add_map_layers(flight.get_results()).layers
    assert json.dumps(vars(actual)) == json.dumps(vars(expected))


def test_output_directory_writes_the_other_files_if_one_fails(tmp_path):
    (tmp_path / "events.kmz").mkdir()
    warnings = []
    with closing(OutputDirectory(tmp_path, LogPosition(), (), warnings.append)) as directory:
        directory.write_results(MappedFlight().get_results())
    assert ["events.kmz" in warning for warning in warnings] == [True]
    assert (tmp_path / "report.html").is_file()


def test_rotate_results_moves_every_export(tmp_path):
    MappedFlight().save(tmp_path)
    names = {path.name for path in tmp_path.glob("[!.]*")}
    rotate_results(tmp_path)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {name.replace(".", ".1.") for name in names}
