import zipfile

import pytest

from firenet_tf import Detector, InputError
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import resolve_model_path
from tests.helpers.stubs import generate_flame_image

VERSION_1_METADATA = """{"format_version": 1, "name": "seg_512", "input_px": 512, "kind": "segmenter",
"thresholds": {"fire": {"outline": 0.5, "report": 0.8, "slope": 1.1}, "smoke": {"outline": 0.4, "report": 0.85}},
"threshold": null, "labels": ["fire", "smoke"], "input_range": [0, 255], "trained_on": "", "licence": ""}"""


@pytest.mark.parametrize("preset", ["seg_512", "cls_250"])
@pytest.mark.parametrize("file_name", ["model_int8.tflite", "model.keras"])
@pytest.mark.parametrize("fraction", [0.003, 0.05, 0.5, 0.9])
def test_read_from_rejects_zeroed_block(tmp_path, preset, file_name, fraction):
    content = bytearray(resolve_model_path(preset, file_name).read_bytes())
    offset = int(fraction * len(content))
    offset += len(content[offset:]) - len(content[offset:].lstrip(b"\0"))
    content[offset : offset + 4096] = bytes(4096)
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(InputError, match="corrupt"):
        ModelMetadata.read_from(tmp_path / file_name)


def test_detector_opens_format_version_1_without_checksum(tmp_path):
    path = tmp_path / "model.tflite"
    with zipfile.ZipFile(resolve_model_path(None)) as archive:
        path.write_bytes(resolve_model_path(None).read_bytes()[: archive.infolist()[0].header_offset])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("firenet.json", VERSION_1_METADATA)
    detector = Detector(path)
    assert detector.second_stage is None
    assert detector.runner.metadata.thresholds["smoke"].tile_penalty == 0.5
    assert detector.detect(generate_flame_image()[0]).mask("fire").any()


def test_append_to_round_trips_second_stage(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(b"first stage")
    ModelMetadata(name="stub", input_px=64, second_stage=b"second stage").append_to(path)
    assert ModelMetadata.read_from(path).second_stage == b"second stage"
    assert path.read_bytes().startswith(b"first stage")


def test_detector_names_the_runtime_of_an_onnx_file(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"\x08\x0a")
    with pytest.raises(InputError, match="is for ONNX Runtime"):
        Detector(tmp_path / "model.onnx")
