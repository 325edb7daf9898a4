import json

import pytest

from firenet_tf import InputError
from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.experiment import SegmenterExperiment
from firenet_tf.config.loader import load_experiment
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.training.run_directory import archive_previous_run, hash_config, is_resumable, write_settings
from firenet_tf.utils.files import lock_directory


def test_is_resumable_requires_unfinished_run_with_same_config_and_data(tmp_path, synthetic_dataset_directory):
    examples = read_csv_index(synthetic_dataset_directory)
    write_settings(tmp_path, SegmenterExperiment(minutes=1), examples)
    assert not is_resumable(tmp_path, SegmenterExperiment(minutes=1), examples)
    (tmp_path / "checkpoint.npz").write_text("weights")
    assert is_resumable(tmp_path, SegmenterExperiment(minutes=5), examples)
    assert not is_resumable(tmp_path, SegmenterExperiment(seed=1), examples)
    assert not is_resumable(tmp_path, SegmenterExperiment(), examples[1:])
    (tmp_path / "report.html").touch()
    assert not is_resumable(tmp_path, SegmenterExperiment(), examples)


def test_write_settings_includes_defaults(tmp_path):
    write_settings(tmp_path, SegmenterExperiment(), [])
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert settings["format_version"] == 2
    assert settings["experiment"]["max_validation_images"] is None
    assert settings["experiment"]["model"]["instances"] is None
    assert settings["experiment"]["augment"].keys() == AugmentationConfig.model_fields.keys()
    assert settings["experiment"].keys() == SegmenterExperiment.model_fields.keys()


def test_hash_config_depends_on_settings_and_data_but_not_search_space(synthetic_dataset_directory):
    digest = hash_config(SegmenterExperiment(), [])
    assert hash_config(SegmenterExperiment(search={"seed": [1, 2]}), []) == digest
    assert hash_config(SegmenterExperiment(seed=1), []) != digest
    assert hash_config(SegmenterExperiment(), read_csv_index(synthetic_dataset_directory)) != digest


def test_hash_config_is_unchanged_by_new_setting_at_default():
    class ExtendedExperiment(SegmenterExperiment):
        new_setting: int = 1

    assert hash_config(ExtendedExperiment(seed=1), []) == hash_config(SegmenterExperiment(seed=1), [])


def test_hash_config_matches_digest_in_stored_searches():
    assert hash_config(load_experiment("seg_512", ["minutes=2"]), []) == "da1a2bba2e80"


def test_archive_previous_run_moves_only_run_files(tmp_path):
    (tmp_path / "notes.txt").touch()
    for content in "first", "second":
        (tmp_path / "model.keras").write_text(content)
        archive_previous_run(tmp_path)
    assert (tmp_path / "earlier/model.keras").read_text() == "first"
    assert (tmp_path / "earlier.1/model.keras").read_text() == "second"
    assert (tmp_path / "notes.txt").exists()


def test_lock_directory_rejects_second_run(tmp_path):
    with lock_directory(tmp_path), pytest.raises(InputError, match="another run"), lock_directory(tmp_path):
        pass
