import json

import pytest

from firenet_tf import InputError
from firenet_tf.flight.results import load_results, write_results
from firenet_tf.flight.review.crew import encode_flight_file, import_marks
from firenet_tf.flight.review.decisions import apply_decisions, save_decision
from firenet_tf.flight.review.server import ReviewServer
from tests.helpers.report_data import build_event, build_results
from tests.helpers.stubs import run_cli


@pytest.fixture
def results():
    return build_results([build_event(1)])


def write_marks(directory, results, **fields):
    key = json.loads(encode_flight_file(directory, results))["features"][0]["properties"]["key"]
    mark = {"key": key, "event": 1, "time": "2026-08-01T15:00:00.000Z", **fields}
    (directory / "marks.json").write_text(json.dumps({"format_version": 1, "marks": [mark]}))
    return directory / "marks.json"


def test_import_marks_appends_to_note_once(tmp_path, results):
    save_decision(tmp_path, results.events[0], {"note": "a barbecue?"})
    marks_path = write_marks(tmp_path, results, status="confirmed", note="a stump")
    assert import_marks(tmp_path, results, marks_path, pytest.fail) == 1
    assert import_marks(tmp_path, results, marks_path, pytest.fail) == 0
    (event,) = apply_decisions(tmp_path, results).events
    assert event["review"] == "confirmed"
    assert event["note"] == "a barbecue? | Crew, 2026-08-01 15:00:00+00:00: CONFIRMED; a stump"


def test_import_marks_never_dismisses_confirmed_event(tmp_path, results):
    save_decision(tmp_path, results.events[0], {"review": "confirmed"})
    warnings = []
    import_marks(tmp_path, results, write_marks(tmp_path, results, status="false"), warnings.append)
    assert apply_decisions(tmp_path, results).events[0]["review"] == "confirmed"
    assert "stays confirmed" in warnings[0]


def test_import_marks_skips_mark_of_another_run(tmp_path, results):
    other_results = build_results([build_event(1, source="other.jpg")])
    warnings = []
    assert import_marks(tmp_path, results, write_marks(tmp_path, other_results, status="false"), warnings.append) == 0
    assert "another run" in warnings[0]


@pytest.mark.parametrize("fields", [{"status": "maybe"}, {"photo": "aGVsbG8="}, {"note": "x" * 501}, {"time": None}])
def test_import_marks_rejects_invalid_mark(tmp_path, results, fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        import_marks(tmp_path, results, write_marks(tmp_path, results, **fields), pytest.fail)


def test_review_command_exports_flight_and_imports_marks(tmp_path, results, monkeypatch):
    write_results(tmp_path, results)
    assert run_cli("review", tmp_path, "--export-flight", tmp_path / "flight.json").exit_code == 0
    assert json.loads((tmp_path / "flight.json").read_text())["map"]["events"][0]["id"] == 1
    monkeypatch.setattr(ReviewServer, "serve_forever", lambda _: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert run_cli("review", tmp_path, "--import-marks", write_marks(tmp_path, results, status="false")).exit_code == 0
    assert load_results(tmp_path).events[0]["review"] == "dismissed"
