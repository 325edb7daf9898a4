import zipfile

import pytest

from firenet_tf import InputError
from firenet_tf.app.bundle import build_bundle
from firenet_tf.presets import resolve_model_path
from tests.helpers.stubs import run_cli


def test_app_command_writes_static_site(tmp_path):
    assert run_cli("app", "--out", tmp_path).exit_code == 0
    assert (tmp_path / "vendor/litert_wasm_internal.wasm").read_bytes()[:4] == b"\0asm"
    assert (tmp_path / "model.tflite").read_bytes() == resolve_model_path(None).read_bytes()


def test_app_command_rejects_nonempty_directory(tmp_path):
    (tmp_path / "index.html").write_text("existing")
    assert run_cli("app", "--out", tmp_path).exit_code == 2
    assert (tmp_path / "index.html").read_text() == "existing"


def test_app_command_rejects_classifier(tmp_path):
    result = run_cli("app", "--model", "cls_250", "--out", tmp_path)
    assert result.exit_code == 2
    assert "runs a segmenter" in result.stderr


def test_build_bundle_rejects_metadata_without_labels(tmp_path):
    preset_path = resolve_model_path(None)
    with zipfile.ZipFile(preset_path) as archive:
        flatbuffer = preset_path.read_bytes()[: archive.infolist()[0].header_offset]
    (tmp_path / "model.tflite").write_bytes(flatbuffer)
    with zipfile.ZipFile(tmp_path / "model.tflite", "a") as archive:
        archive.writestr("firenet.json", '{"format_version": 1, "name": "labels", "input_px": 512}')
    with pytest.raises(InputError, match="has no labels"):
        build_bundle(tmp_path / "model.tflite")
