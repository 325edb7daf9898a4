"""Opens and resumes the files that release 0.4.0 wrote."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest

from firenet_tf import Detector, InputError
from firenet_tf.config.loader import load_experiment
from firenet_tf.config.renamed_keys import rename_keys
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models.loading import load_keras_model
from firenet_tf.reports.run import TrainingSummary
from firenet_tf.training.migration import hash_version_1_config, migrate_run, migrate_search, resolve_search_config
from firenet_tf.training.run_directory import is_resumable, read_data_path, write_settings
from tests.helpers.stubs import run_cli
from tests.helpers.training_runs import extract_format_v1_files, format_set_options

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

OVERRIDES = [
    "model.encoder.blocks=[1,1,1,1,1,1]",
    "model.fpn_channels=4",
    "model.decoder_channels=4",
    "model.detail_channels=4",
    "model.nested_decoder=false",
    "model.bidirectional_fpn=false",
    "model.attention_gates=false",
    "frozen_stages=6",
    "input_px=64",
    "batch_size=2",
    "steps=4",
    "validations=2",
    "bfloat16=false",
    "start_from=model",
]
"""Those of `fixtures/format_v1/generate.py`, with today's keys."""


@pytest.fixture
def stored_files(tmp_path):
    return extract_format_v1_files(tmp_path)


@pytest.fixture
def experiment():
    return load_experiment("seg_512", OVERRIDES)


@pytest.fixture
def examples(stored_files):
    """Four training examples, then two validation examples."""
    return list(read_csv_index(stored_files / "data"))


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    """The unfinished run, resumed after its data gained a corrupt test image and moved to a name with markup."""
    root = extract_format_v1_files(tmp_path_factory.mktemp("format_v1"))
    data_directory = (root / "data").rename(root / "<b>data")
    (data_directory / "corrupt.jpg").touch()
    with (data_directory / "index.csv").open("a") as index_file:
        index_file.write("\ncorrupt.jpg,,test,no,no")
    with chdir(root):
        result = run_cli("train", "seg_512", "--data=<b>data", "--out=unfinished_run", *format_set_options(OVERRIDES))
    return SimpleNamespace(directory=root / "unfinished_run", result=result)


def read_json(path):
    return json.loads(path.read_text())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_model_loads(stored_files, fire_image):
    assert load_keras_model(stored_files / "model/model.keras").output_shape == (None, None, None, 2)
    assert Detector(stored_files / "model").detect(fire_image).mask("fire").shape == fire_image.shape[:2]


def test_finished_run_opens_and_is_not_modified(stored_files, experiment, examples):
    directory = stored_files / "finished_run"
    original_files = read_files(directory)
    migrate_run(directory, experiment, examples[:4])
    assert read_files(directory) == original_files
    assert not is_resumable(directory, experiment, examples[:4])
    assert Path(read_data_path(directory, ModelMetadata.read_from(directory / "model.keras"))).name == "data"
    assert TrainingSummary.model_validate(read_json(directory / "figures.json")).steps == 4


def test_named_experiments_keep_their_version_1_configs_and_digests(stored_files):
    for name, stored in read_json(stored_files / "experiments.json").items():
        experiment = load_experiment(name)
        assert type(experiment).model_validate(rename_keys(stored["config"])) == experiment, name
        assert hash_version_1_config(experiment, []) == stored["digest"], name


def test_unfinished_run_resumes(resumed_run):
    settings = read_json(resumed_run.directory / "settings.json")
    assert "Resuming from step 2" in resumed_run.result.stderr
    assert read_json(resumed_run.directory / "figures.json")["steps"] == 4
    assert not (resumed_run.directory / "earlier").exists()
    assert settings["format_version"] == 2
    assert settings["experiment"]["model"]["fpn_channels"] == 4
    assert settings["experiment"]["augment"]["erase"] == 0


def test_resumed_run_skips_corrupt_image(resumed_run):
    assert resumed_run.result.exit_code == 1
    assert "corrupt.jpg" in resumed_run.result.stderr


def test_resumed_run_escapes_data_name_in_report(resumed_run):
    report = (resumed_run.directory / "report.html").read_text()
    assert "&lt;b&gt;data" in report
    assert "<b>data" not in report


def test_release_0_2_run_resumes_repeatedly_without_later_settings(stored_files, experiment, examples):
    directory = stored_files / "unfinished_run"
    settings = read_json(directory / "settings.json")
    for name in "harsh", "spot_fires", "plumes", "inlays":
        del settings["experiment"]["augment"][name]
    del settings["experiment"]["loss"]["strays"]
    del settings["data"]
    (directory / "settings.json").write_text(json.dumps(settings))
    for _ in range(2):
        migrated = migrate_run(directory, experiment, examples[:4])
        assert migrated.augment.harsh == 0
        assert is_resumable(directory, migrated, examples[:4])


def test_version_2_run_does_not_get_release_0_2_settings(stored_files, experiment, examples):
    directory = stored_files / "unfinished_run"
    zeros = ["augment.harsh=0", "augment.spot_fires=0", "augment.plumes=0", "augment.inlays=0", "loss.strays=0"]
    write_settings(directory, load_experiment("seg_512", [*OVERRIDES, *zeros]), examples[:4])
    assert migrate_run(directory, experiment, examples[:4]) == experiment


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1, "experiment": 3}'])
def test_migrate_run_ignores_corrupt_settings(stored_files, experiment, examples, content):
    directory = stored_files / "unfinished_run"
    (directory / "settings.json").write_text(content)
    assert not is_resumable(directory, migrate_run(directory, experiment, examples[:4]), examples[:4])


def test_search_resumes_with_renamed_keys(stored_files):
    directory = stored_files / "search"
    old_trial = read_json(directory / "trial_1/trial.json")
    with chdir(stored_files):
        result = run_cli("tune", "seg_512", "--data=data", "--out=search", "--trials=3", *format_set_options(OVERRIDES))
    new_trial = read_json(directory / "trial_1/trial.json")
    assert result.exit_code == 0, result.stderr
    assert result.stderr.count("Trial ") == result.stderr.count("Trial 2:") == 2  # Its settings and its score.
    assert read_json(directory / "oracle.json")["end_order"] == ["0", "1", "2"]
    assert new_trial["metrics"] == old_trial["metrics"]
    old_values = old_trial["hyperparameters"]["values"]
    assert new_trial["hyperparameters"]["values"]["augment.copy_paste"] == old_values["augment.paste"]
    assert b"augment.copy_paste" in (directory / "tensorboard/1/events.out.tfevents.firenet").read_bytes()
    assert not [path for path, content in read_files(directory).items() if b"augment.paste" in content]


def test_release_0_2_search_resumes_repeatedly_without_later_settings(stored_files, experiment, examples):
    directory = stored_files / "search_0_2"
    for _ in range(2):
        resolved = resolve_search_config(directory, experiment, examples)
        migrate_search(directory, resolved, examples)
        assert resolved.augment.harsh == 0
        assert "config_digest" in read_json(directory / "oracle.json")["hyperparameters"]["values"]


def test_migrate_search_rejects_other_config_without_writing(stored_files, examples):
    original_files = read_files(stored_files / "search")
    with pytest.raises(InputError, match="settings or data differ"):
        migrate_search(stored_files / "search", load_experiment("seg_512", [*OVERRIDES, "seed=1"]), examples)
    assert read_files(stored_files / "search") == original_files


def test_migrate_search_is_repeatable_after_failure(stored_files, experiment, examples):
    directory = stored_files / "search"
    reference_directory = shutil.copytree(directory, stored_files / "reference")
    (directory / "trial_1/trial.json").write_text("{")
    with pytest.raises(InputError, match=r"trial_1/trial\.json is missing or corrupt"):
        migrate_search(directory, experiment, examples)
    shutil.copy(reference_directory / "trial_1/trial.json", directory / "trial_1")
    migrate_search(directory, experiment, examples)
    migrate_search(reference_directory, experiment, examples)
    for name in "oracle.json", "trial_0/trial.json", "trial_1/trial.json":
        assert read_json(directory / name) == read_json(reference_directory / name)


def test_best_settings_file_loads(stored_files):
    settings_path = stored_files / "search/best.json"
    experiment = load_experiment("seg_512", settings_file=settings_path)
    assert experiment.model.fpn_channels == 4
    assert experiment.loss.image_level_weight == read_json(settings_path)["loss.presence"]
