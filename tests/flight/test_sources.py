import pytest

from firenet_tf.flight.sources import find_sources


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def find_errors_by_name(directory, inputs):
    return {source.path.relative_to(directory).as_posix(): source.error for source in find_sources(inputs)}


def test_find_sources_skips_hidden_files_sidecars_and_outputs(tmp_path):
    photos = ["DCIM/100/A.JPG", "DCIM/100/b.Jpeg", "DCIM/101/é c.TIFF"]
    create_files(tmp_path, *photos, "DCIM/100/._A.JPG", "DCIM/100/A.DNG", "DCIM/100/A.SRT", "DCIM/Thumbs.db")
    create_files(tmp_path, ".Trashes/old.jpg", "$RECYCLE.BIN/old.jpg")
    create_files(tmp_path, "out/overlays/A.jpg", "out/overlays/.firenet-overlays")
    assert find_errors_by_name(tmp_path, [tmp_path]) == dict.fromkeys(photos)


def test_find_sources_lists_unreadable_inputs_with_an_error(tmp_path):
    create_files(tmp_path, "card/alone.nef", "card/phone.HEIC", "bare/notes.txt")
    errors = find_errors_by_name(tmp_path, [tmp_path / "card", tmp_path / "bare", tmp_path / "absent.jpg"])
    assert set(errors) == {"card/alone.nef", "card/phone.HEIC", "bare", "absent.jpg"}
    assert all(errors.values())


def test_find_sources_deduplicates_repeats_and_symlink_loops(tmp_path):
    create_files(tmp_path, "a.jpg", "a.srt")
    (tmp_path / "loop").symlink_to(tmp_path)
    sources = find_sources([tmp_path, tmp_path / "a.jpg", tmp_path / "a.srt"])
    assert [source.path.name for source in sources] == ["a.jpg"]


@pytest.mark.parametrize(
    "url",
    [
        "RTSP://admin:s3cret@10.0.0.1:554/live",
        "rtsp://admin:s3cret@/#?x@10.0.0.1:554/live",
        "rtsp://10.0.0.1:554/live?user=a@b&pass=s3cret",
        "rtsp://10.0.0.1:554/live?token=s3cret",
    ],
)
def test_find_sources_redacts_a_stream_and_puts_it_last(url, tmp_path):
    *_, stream = find_sources([url, tmp_path])
    assert (stream.kind, stream.name) == ("stream", "rtsp://10.0.0.1:554/live")
