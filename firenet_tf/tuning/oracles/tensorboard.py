"""Logs completed trials for TensorBoard's HParams dashboard, without a Keras callback."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from firenet_tf.utils.files import write_atomically

TENSORBOARD_DIRECTORY = "tensorboard"
EVENT_FILE = "events.out.tfevents.firenet"


def log_trial(project_directory: Path, trial_id: str, values: Mapping[str, Any], results: Mapping[str, float]) -> None:
    """Atomically write one trial's hyperparameter `values` and objective `results` as a TensorBoard run."""
    log_directory = project_directory / TENSORBOARD_DIRECTORY / trial_id
    log_directory.mkdir(parents=True, exist_ok=True)
    summaries = [hparams_pb(dict(values), trial_id)]
    summaries += [scalar_pb(name, value) for name, value in results.items()]
    with write_atomically(log_directory / EVENT_FILE) as temporary_path, temporary_path.open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for summary in summaries:
            event = Event(wall_time=time.time())
            # Copy through bytes, since `summary` may be TensorFlow's `Summary` class and not TensorBoard's.
            event.summary.ParseFromString(summary.SerializeToString())
            writer.write(event.SerializeToString())
