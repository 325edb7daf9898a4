import numpy as np
import pytest
import tensorflow_datasets as tfds

import firenet_tf.datasets  # noqa: F401
from firenet_tf.data import loading
from firenet_tf.data.synthetic import FIRE_VALUE
from tests.helpers.dataset_layouts import generate_scenes, write_file

INDEX = """source,image,mask,split,fire,smoke
khan,k.jpg,k.png,train,mask,
deepfire,train.jpg,,train,yes,
deepfire,val.jpg,,val,no,no
deepfire,test.jpg,,test,yes,
"""


@pytest.fixture
def load_records(tmp_path, monkeypatch):
    """A function that builds a dataset, and returns its records by split and file name."""
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)  # Prevents a lookup on the network.

    def load_records(name):
        config = tfds.download.DownloadConfig(manual_dir=tmp_path / "manual", try_download_gcs=False)
        splits = tfds.load(name, data_dir=tmp_path / "tfds", download_and_prepare_kwargs={"download_config": config})
        return {
            split: {record["file_name"].decode(): record for record in tfds.as_numpy(dataset)}
            for split, dataset in splits.items()
        }

    return load_records


@pytest.fixture
def public_scene(tmp_path, monkeypatch):
    """The scene in every image of a small local copy of the public dataset."""
    scene = generate_scenes(2)[1]
    for path in ("khan/k.jpg", "deepfire/train.jpg", "deepfire/val.jpg", "deepfire/test.jpg"):
        write_file(tmp_path / path, scene.image)
    write_file(tmp_path / "khan/k.png", scene.class_map == FIRE_VALUE)
    write_file(tmp_path / "index.csv", INDEX)
    monkeypatch.setattr(loading, "PUBLIC_INDEX", tmp_path / "index.csv")
    monkeypatch.setenv("FIRENET_CORPUS", str(tmp_path))
    return scene


@pytest.fixture
def flame_scenes(tmp_path):
    """The scenes of a manual download in FLAME's layout."""
    directory = tmp_path / "manual/flame"
    scenes = generate_scenes(5)
    for name, image, class_map in scenes:
        write_file(directory / f"Images/{name}.jpg", image)
        write_file(directory / f"Masks/{name}.png", (class_map == FIRE_VALUE).view(np.uint8))
        class_name = "Fire" if class_map.any() else "No_Fire"
        for split in ("Training", "Test"):
            write_file(directory / split / class_name / f"{name}.jpg", image)
    return scenes


def test_firenet_public_marks_unknown_class_as_ignored(public_scene, load_records):
    record = load_records("firenet_public")["train"]["k.jpg"]
    assert np.array_equal(record["fire_mask"][..., 0], public_scene.class_map == FIRE_VALUE)
    assert (record["smoke_mask"] == 255).all()


@pytest.mark.usefixtures("public_scene")
def test_deepfire_loads_only_its_source(load_records):
    splits = load_records("deepfire")
    labels = {split: [record["label"] for record in records.values()] for split, records in splits.items()}
    assert labels == {"train": [1], "val": [0], "test": [1]}


def test_flame_segmentation_loads_masks(flame_scenes, load_records):
    splits = load_records("flame")
    records = splits["train"] | splits["val"]
    assert len(records) == 5
    for name, _, class_map in flame_scenes:
        assert np.array_equal(records[f"{name}.jpg"]["fire_mask"][..., 0], class_map == FIRE_VALUE)


@pytest.mark.usefixtures("flame_scenes")
def test_flame_classification_loads_labels(load_records):
    records = load_records("flame/classification")["test"]
    assert sorted(record["label"] for record in records.values()) == [0, 1, 1, 1, 1]
