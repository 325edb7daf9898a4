import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

CHECK_SCRIPT = """
import firenet_tf
from firenet_tf import presets

firenet_tf.Detector()
firenet_tf.Classifier()
assert (presets.CONFIGS_DIRECTORY / "seg_512.py").is_file()
print(presets.PRESETS_DIRECTORY)
"""
DATA_FILES = (
    "saved_models/seg_512/model.keras",
    "templates/run.html",
    "data/public/index.csv",
    "datasets/flame/flame_dataset_builder.py",
)


def test_wheel_is_one_package_that_finds_its_weights(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path), versions=["standard"])
    site_directory = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        archive.extractall(site_directory)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"firenet_tf"}
    assert {f"firenet_tf/{name}" for name in DATA_FILES} <= names
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    output = subprocess.check_output([sys.executable, "-c", CHECK_SCRIPT], cwd=tmp_path, env=environment, text=True)
    assert Path(output.strip()) == site_directory / "firenet_tf/saved_models"
