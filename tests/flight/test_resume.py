import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from itertools import count

import pytest
from PIL import Image

from firenet_tf.cli.output import ConsoleReporter
from firenet_tf.flight import time_budget
from firenet_tf.flight.alerts import webhook
from firenet_tf.flight.resume import checkpointer
from firenet_tf.utils.files import lock_directory
from tests.helpers import flight_data
from tests.helpers.predict_runs import (
    PROJECT_ROOT,
    generate_frame,
    install_stub_detector,
    read_collection,
    serve_webhook,
    write_clip,
)
from tests.helpers.stubs import run_cli

OPTIONS = ("--fps", "10", "--threads", "1", "--coco", "--video")


@pytest.fixture(autouse=True)
def stub(monkeypatch):
    monkeypatch.setattr(time_budget, "INITIAL_CREDIT_S", 600)
    return install_stub_detector(monkeypatch)


@pytest.fixture(scope="module")
def template_card(tmp_path_factory):
    """35 lines: 6 photos, of which one is corrupt; videos of 8 and 15 frames; 6 photos. There are 6 events."""
    directory = tmp_path_factory.mktemp("template") / "card"
    directory.mkdir()
    for index in range(6):
        for prefix in "ad":
            rgb = generate_frame(index, *[(160, 120)] * (index != 3))
            flight_data.write_photo(directory / f"{prefix}{index}.jpg", rgb, north_m=500 * index)
    (directory / "a3.jpg").write_bytes(b"corrupt")
    flight_data.write_video(
        directory / "b.mp4", [generate_frame(index, *[(40, 40)] * (2 <= index < 5)) for index in range(8)]
    )
    write_clip(directory / "c.mp4", 15, fire_indices=range(15))
    flight_data.write_srt(directory / "c.srt", [flight_data.format_srt_entry(east_m=2000)] * 2)
    return directory


@pytest.fixture(scope="module")
def expected_files(template_card):
    """The outputs of an uninterrupted run."""
    card = copy_card(template_card)
    with pytest.MonkeyPatch.context() as patch:
        install_stub_detector(patch)
        run_predict(card)
    return read_files(card.parent / "out")


@pytest.fixture
def card(template_card):
    return copy_card(template_card)


def copy_card(template_card):
    """Every copy has the same path, since the outputs have absolute paths."""
    directory = template_card.with_name("run")
    shutil.rmtree(directory, ignore_errors=True)
    return shutil.copytree(template_card, directory / "card")


def run_predict(card, *options, name="out"):
    with chdir(card.parent):
        return run_cli("predict", card.name, "--out", name, *OPTIONS, *options)


def run_interrupted(monkeypatch, card, line_number, interrupt, *options):
    line_numbers = count(1)
    with monkeypatch.context() as patch:
        patch.setattr(ConsoleReporter, "report_line", lambda *_: next(line_numbers) == line_number and interrupt())
        return run_predict(card, *options)


def raise_sigint():
    signal.raise_signal(signal.SIGINT)


def read_files(directory, include_state=False):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in paths
        if include_state or path.parent.name != ".resume"
    }


def assert_outputs_equal(card, expected):
    actual = read_files(card.parent / "out")
    assert sorted(actual) == sorted(expected)
    assert json.loads(actual["summary.json"]) == json.loads(expected["summary.json"])  # 0 may have become 0.0.
    compared_names = set(expected) - {"summary.json", "events.gpkg"}  # A GeoPackage holds the time of its writing.
    assert [name for name in compared_names if actual[name] != expected[name]] == []


@pytest.mark.parametrize(("line_number", "signal_count"), [(1, 1), (2, 3), (25, 1), (25, 2)])
def test_resume_after_ctrl_c_equals_an_uninterrupted_run(card, expected_files, monkeypatch, line_number, signal_count):
    result = run_interrupted(monkeypatch, card, line_number, lambda: [raise_sigint() for _ in range(signal_count)])
    lines, events = flight_data.read_results(card.parent / "out")
    event_ids = {region["event"] for line in lines for region in line.get("regions", [])} - {None}
    assert result.exit_code == 1
    assert {event["id"] for event in events} == event_ids
    assert lines[-1]["error"].endswith("d5.jpg was not examined, as the run was stopped")
    run_predict(card, "--resume")
    assert_outputs_equal(card, expected_files)


def test_resume_after_sigkill_and_a_torn_line_repeats_only_the_unfinished_video(card, expected_files, stub):
    command = [sys.executable, "-m", "tests.helpers.stub_cli", "predict", "card", "--out", "out", *OPTIONS]
    environment = os.environ | {"KILL_AT_LINE": "27", "PYTHONPATH": str(PROJECT_ROOT)}
    process = subprocess.run(command, cwd=card.parent, env=environment, capture_output=True)
    assert process.returncode == -signal.SIGKILL
    with (card.parent / "out/detections.jsonl").open("a") as file:
        file.write('{"source": "c.m')
    run_predict(card, "--resume")
    assert len(stub.images) == 15 + 6
    assert_outputs_equal(card, expected_files)


@pytest.mark.parametrize("name", ["detections.jsonl", ".resume/checkpoint.json"])
def test_resume_falls_back_to_the_previous_checkpoint(card, expected_files, stub, name):
    run_predict(card)
    stub.images.clear()
    path = card.parent / "out" / name
    os.truncate(path, path.stat().st_size - 20)
    run_predict(card, "--resume")
    assert len(stub.images) == 1
    assert_outputs_equal(card, expected_files)


def test_resume_uses_the_durable_checkpoint_if_a_power_loss_emptied_the_others(card, expected_files, stub, monkeypatch):
    monkeypatch.setattr(checkpointer, "SYNC_INTERVAL_S", 600)
    run_predict(card)
    stub.images.clear()
    for name in "checkpoint.json", "checkpoint.previous.json":
        os.truncate(card.parent / "out/.resume" / name, 0)
    run_predict(card, "--resume")
    assert len(stub.images) <= 6
    assert_outputs_equal(card, expected_files)


def test_resume_restarts_and_keeps_the_results_if_no_checkpoint_matches(card):
    run_predict(card)
    (card.parent / "out/detections.jsonl").write_text("edited\n")
    result = run_predict(card, "--resume")
    assert "every input is examined again" in result.stderr
    assert (card.parent / "out/detections.1.jsonl").read_text() == "edited\n"
    assert len(flight_data.read_results(card.parent / "out")[0]) == 35


def test_resume_examines_only_the_new_files_of_a_finished_run(card, stub):
    run_predict(card, "--resume")
    stub.images.clear()
    flight_data.write_photo(card / "e.jpg", generate_frame(0, (160, 120)), east_m=-900)
    run_predict(card, "--resume")
    assert len(stub.images) == 1
    run_predict(card, name="expected")
    assert_outputs_equal(card, read_files(card.parent / "expected"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "mp4"])
def test_resume_links_a_fire_across_the_interruption(tmp_path, suffix):
    """The inputs overlap; only the JPEGs have positions. The first video is too short to confirm the fire."""
    card = tmp_path / "card"
    card.mkdir()
    scene = flight_data.generate_ground_image(640, 240, (260, 100))
    for index in range(3):
        path = card / f"{index}.{suffix}"
        rgb = scene[:, 64 * index : 64 * index + 320]
        if suffix == "mp4":
            write_clip(path, 5 + 7 * index, fire_indices=range(20))
        elif suffix == "jpg":
            flight_data.write_photo(path, rgb, east_m=8 * index)
        else:
            Image.fromarray(rgb).save(path)
        run_predict(card, "--resume")
    run_predict(card, name="expected")
    assert len(flight_data.read_results(tmp_path / "out")[1]) == 1
    assert_outputs_equal(card, read_files(tmp_path / "expected"))


def test_resume_retries_the_files_of_a_card_that_was_removed(card, expected_files, monkeypatch):
    run_interrupted(monkeypatch, card, 1, lambda: card.rename(card.with_name("removed")))
    assert "is among those found now" in run_predict(card, "--resume").stderr
    card.with_name("removed").rename(card)
    run_predict(card, "--resume")
    assert_outputs_equal(card, expected_files)


def test_resume_reports_an_unexamined_file_that_was_deleted(card, monkeypatch):
    run_interrupted(monkeypatch, card, 1, raise_sigint)
    (card / "d0.jpg").unlink()
    run_predict(card, "--resume")
    assert "d0.jpg: it no longer exists" in read_collection(card.parent / "out")["not_examined"][-1]


@pytest.mark.parametrize(
    ("modify", "options", "expected"),
    [
        (lambda card: None, ["--no-tiles"], "--tiles was True and is now False"),
        (lambda card: None, ["--model", "cls_250"], "--model was"),
        (lambda card: shutil.copy(card / "a1.jpg", card / "a0.jpg"), [], "a0.jpg changed"),
        (lambda card: (card / "b.mp4").unlink(), [], "b.mp4 has detections"),
        (lambda card: shutil.rmtree(card.parent / "out/.resume"), [], "no readable resume state"),
    ],
)
def test_resume_refuses_an_unsafe_run_and_changes_nothing(card, monkeypatch, modify, options, expected):
    run_interrupted(monkeypatch, card, 10, raise_sigint)
    modify(card)
    files = read_files(card.parent / "out", include_state=True)
    result = run_predict(card, "--resume", *options)
    assert result.exit_code == 2
    assert expected in result.stderr
    assert read_files(card.parent / "out", include_state=True) == files


def test_resume_sends_each_alert_once(card, monkeypatch):
    """Event 6 is delivered from the video that is interrupted, and so is confirmed twice."""
    monkeypatch.setattr(webhook, "BACKOFF_S", (600,))
    with serve_webhook(lambda payload: (503 if payload["id"] == 2 else 204, {})) as receiver:
        run_interrupted(monkeypatch, card, 27, raise_sigint, "--webhook", receiver.url)
        assert [payload["id"] for payload in receiver.payloads] == [1, 3, 4, 5, 6]
        run_predict(card, "--resume")
        assert [alert["event"] for alert in read_collection(card.parent / "out")["undelivered_alerts"]] == [2]
        receiver.respond = lambda _: (204, {})
        run_predict(card, "--resume", "--webhook", receiver.url)
    assert [payload["id"] for payload in receiver.payloads] == [1, 3, 4, 5, 6, 2]
    assert read_collection(card.parent / "out")["undelivered_alerts"] == []


def test_resume_accepts_a_file_name_that_is_not_utf8(tmp_path, stub):
    (tmp_path / "card").mkdir()
    flight_data.write_photo(tmp_path / "card" / os.fsdecode(b"\xff.jpg"), generate_frame(0, (160, 120)))
    assert run_predict(tmp_path / "card").exit_code == 0
    assert run_predict(tmp_path / "card", "--resume").exit_code == 0
    assert len(stub.images) == 1


def test_checkpointer_skips_photos_while_over_its_time_budget(card, monkeypatch):
    monkeypatch.setattr(time_budget, "INITIAL_CREDIT_S", -600)
    completed_counts = []
    monkeypatch.setattr(
        checkpointer, "write_checkpoint", lambda _, state, is_durable: completed_counts.append(state.completed_count)
    )
    run_predict(card)
    assert completed_counts == [0, 6, 7, 8, 14]


def test_predict_refuses_a_locked_directory_and_changes_nothing(card):
    run_cli("predict", card / "a0.jpg", "--out", card.parent / "out")
    files = read_files(card.parent / "out", include_state=True)
    with lock_directory(card.parent / "out"):
        result = run_predict(card)
    assert result.exit_code == 2
    assert "another run is using" in result.stderr
    assert read_files(card.parent / "out", include_state=True) == files
