import pytest

from firenet_tf.flight.gaps import GapTracker
from firenet_tf.flight.writers.summary import FrameStatus, SourceSummary
from firenet_tf.video.frame import Gap
from tests.helpers import flight_data
from tests.helpers.predict_runs import REFUSAL_CAUSE, generate_frame, install_stub_detector, read_collection, write_clip
from tests.helpers.stubs import run_cli


@pytest.fixture(autouse=True)
def stub(monkeypatch):
    return install_stub_detector(monkeypatch)


def test_predict_reports_a_refused_photo_in_every_output(tmp_path):
    photo = flight_data.write_photo(tmp_path / "a.jpg", generate_frame(0, is_refused=True))
    result = run_cli("predict", photo, "--out", tmp_path / "out")
    message = f"{photo} was not examined: {REFUSAL_CAUSE}"
    report = (tmp_path / "out/report.html").read_text()
    assert result.exit_code == 1
    assert flight_data.read_results(tmp_path / "out")[0] == [{"source": str(photo), "error": message}]
    assert read_collection(tmp_path / "out")["not_examined"] == [message]
    assert message in result.stderr
    assert "Nothing was examined" in result.stdout
    assert "the lens is &lt;covered&gt;" in report
    assert "nothing found" not in (result.output + report).lower()


@pytest.mark.parametrize(
    ("refusal", "cause"), [(None, REFUSAL_CAUSE), (MemoryError(), "not enough memory"), (KeyError("x"), "KeyError")]
)
def test_predict_merges_failed_frames_and_examines_the_rest(tmp_path, stub, refusal, cause):
    stub.refusal = refusal or stub.refusal
    write_clip(tmp_path / "a.mp4", 35, fire_indices=range(15, 35), refused_indices=range(5, 15))
    flight_data.write_photo(tmp_path / "b.jpg", generate_frame(0, is_refused=True))
    flight_data.write_photo(tmp_path / "c.jpg", generate_frame(0))
    result = run_cli("predict", tmp_path, "--out", tmp_path / "out", "--fps", 10)
    lines, events = flight_data.read_results(tmp_path / "out")
    gap_line, photo_line = (line for line in lines if "error" in line)
    assert result.exit_code == 1
    assert gap_line["gap"] == {"from_s": 0.4, "to_s": 1.5}
    assert set(gap_line) == {"source", "gap", "error"}
    assert cause in gap_line["error"]
    assert cause in photo_line["error"]
    assert [line["frame"] for line in lines if "regions" in line] == [*range(5), *range(15, 35), None]
    assert len(events) == 1


def test_predict_gives_an_open_gap_for_a_video_that_is_refused_throughout(tmp_path):
    result = run_cli("predict", write_clip(tmp_path / "a.mp4", 8, refused_indices=range(8)), "--out", tmp_path / "out")
    (line,) = flight_data.read_results(tmp_path / "out")[0]
    assert line["gap"] == {"from_s": 0, "to_s": None}
    assert "nothing found" not in result.output


@pytest.mark.parametrize("period_frames", [2, 15, 50, 300])
def test_gap_tracker_covers_an_hour_of_flapping_with_few_gaps(period_frames):
    tracker = GapTracker()
    gaps = []
    for index in range(1, 36_000):
        time_s = index / 10
        gaps.append(tracker.record_success(time_s) if index % period_frames else tracker.record_failure(time_s, "dark"))
    gaps = list(filter(None, [*gaps, tracker.current_gap]))
    assert len(gaps) <= 25
    for index in range(period_frames, 36_000, period_frames):
        assert any(gap.from_s < index / 10 < gap.to_s for gap in gaps)


def test_source_summary_stays_bounded_and_keeps_fire_and_gaps():
    summary = SourceSummary("stream")
    for second in range(50_000):
        summary.add_frame(second, FrameStatus.FIRE if second == 777 else FrameStatus(second % 2 * 2))
        if second % 100 == 0:
            summary.add_gap(Gap(second, second + 1, "dark"))
    ((first, last, _),) = (run for run in summary.timeline if run[2] == FrameStatus.FIRE)
    assert len(summary.timeline) <= 2000
    assert first <= 777 // summary.timeline_step_s <= last
    assert len(summary.gaps) == 50
    assert all(any(gap.from_s <= second < gap.to_s for gap in summary.gaps) for second in range(0, 50_000, 100))
