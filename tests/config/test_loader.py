import json
import subprocess
import sys

import pytest

from firenet_tf import InputError
from firenet_tf.config.loader import load_experiment
from firenet_tf.config.renamed_keys import RENAMED_KEYS


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("schedule.rat=1", "schedule.rat: there is no such setting; the nearest valid choice is schedule.rate$"),
        ("zzzzzz=1", "zzzzzz: there is no such setting$"),
        ("seed.x=1", "no group of settings named seed"),
        ("minutes=-1", "minutes: Input should be greater"),
        ("minutes=NaN", "finite"),
        ("steps=2.6", "nearest valid choice is 3"),
        ("input_px=5000", "nearest valid choice is 2048"),
        ("input_px=31", "nearest valid choice is 64"),
        ("frozen_stages=-1", "nearest valid choice is 0"),
        ("rate=1", "nearest valid choice is schedule.rate"),
        ("augment.colur=1", "nearest valid choice is augment.color_jitter"),
        ("modle.separable_convs=false", "nearest valid choice is model.separable_convs"),
        ("model.instances.widht=8", "nearest valid choice is model.instances.width"),
        ("model.encoder.name=ResNet-50", "nearest valid choice is resnet101"),
        ("model.encoder.name=resnet101", r"nearest valid choice, \[1,2,2,3\]"),
        ("model.encoder.blocks=[]", r"nearest valid choice, \[1,2,2,3,5,8\]"),
        ("steps", "KEY=VALUE"),
    ],
)
def test_load_experiment_rejects_invalid_override(override, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_experiment("seg_512", [override])


@pytest.mark.parametrize(("old_key", "new_key"), RENAMED_KEYS.items())
def test_load_experiment_suggests_new_name_of_renamed_key(old_key, new_key):
    is_classifier_key = old_key.startswith(("protocol", "vectors", "loss.smoothing"))
    with pytest.raises(InputError, match=f"nearest valid choice is {new_key}$"):
        load_experiment("cls_250" if is_classifier_key else "seg_512", [f"{old_key}=1"])


def test_load_experiment_suggests_closest_name():
    with pytest.raises(InputError, match=r"nearest valid choice is seg_512\."):
        load_experiment("seg512")


def test_load_experiment_applies_overrides_after_settings_file(tmp_path):
    settings_path = tmp_path / "settings.json"
    settings_path.write_text(json.dumps({"seed": 1, "schedule.rate": 0.5}))
    experiment = load_experiment("seg_512", ["seed=2", "start_from=runs/first"], settings_path)
    assert experiment.seed == 2
    assert experiment.schedule.rate == 0.5
    assert experiment.start_from == "runs/first"


@pytest.mark.parametrize("content", [b"", b"[1]", b"\xff\xfe{"])
def test_load_experiment_rejects_invalid_settings_file(tmp_path, content):
    (tmp_path / "settings.json").write_bytes(content)
    with pytest.raises(InputError, match="not a JSON object"):
        load_experiment("seg_512", settings_file=tmp_path / "settings.json")


@pytest.mark.parametrize("command", ["train", "tune"])
def test_cli_rejects_mistyped_override_before_importing_tensorflow(command):
    arguments = ["-X", "importtime", "-m", "firenet_tf", command, "seg_512_instances", "--set", "schedule.rat=1"]
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    imported_packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()}
    assert process.returncode == 2
    assert "nearest valid choice is schedule.rate" in process.stderr
    assert "pydantic" in imported_packages
    assert not imported_packages & {"tensorflow", "keras"}
