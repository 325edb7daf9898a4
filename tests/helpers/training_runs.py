"""Small experiments, tasks and stored runs for the training tests."""

import tarfile
from pathlib import Path

from firenet_tf.data.dataset import Dataset
from firenet_tf.data.loading import open_dataset
from firenet_tf.training.splits import Splits
from firenet_tf.training.tasks import get_task_class
from tests.helpers.stubs import build_tiny_overrides

FORMAT_V1_ARCHIVE = Path(__file__).parents[1] / "fixtures/format_v1/files.tar.xz"
MINIMAL_OVERRIDES = {
    "model.encoder.bn_folded_stages": 5,
    "model.bidirectional_fpn": "false",
    "model.attention_gates": "false",
    "frozen_stages": 5,
    "input_px": 64,
    "start_from": "scratch",
    "max_validation_images": 2,
}
"""Few variables, since tracing dominates short runs. Both optimizers and trainable batch normalization remain."""


def build_minimal_overrides(**overrides):
    """Return KEY=VALUE strings for a `seg_512` that traces quickly, for tests that do not need it to learn."""
    return build_tiny_overrides(**MINIMAL_OVERRIDES | overrides)


def format_set_options(overrides):
    return [f"--set={override}" for override in overrides]


def create_task_without_data(experiment):
    return get_task_class(experiment)("test", experiment, Dataset("empty", ()), Splits([], [], [], [], []))


def create_task(experiment, data_directory):
    task_class = get_task_class(experiment)
    with open_dataset(str(data_directory)) as dataset:
        return task_class("test", experiment, dataset, task_class.read_splits("test", experiment, dataset))


def extract_format_v1_files(directory):
    """Extract the files that `fixtures/format_v1/README.md` lists into `directory`, and return it."""
    with tarfile.open(FORMAT_V1_ARCHIVE) as archive:
        archive.extractall(directory, filter="data")
    return directory
