"""Data-parallel training on several GPUs, or on several workers through `TF_CONFIG`."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from firenet_tf.errors import InputError, TrainingError
from firenet_tf.utils.console import console

EXAMPLE_TF_CONFIG = {"cluster": {"worker": ["first:8471", "second:8471"]}, "task": {"type": "worker", "index": 0}}


class WorkerLostError(TrainingError):
    """Another worker of a multi-worker run stopped responding."""


class Distribution:
    """A `tf.distribute` strategy and its collective operations, which are no-ops on a single worker.

    Create it before TensorFlow runs any op.

    Attributes:
        worker_count: The number of processes in the cluster.
        replica_count: The number of devices, over all workers.
        is_chief: Whether this is the first worker, the only one that reads and writes the run directory.
    """

    def __init__(self) -> None:
        self.worker_count = _read_worker_count()
        if self.worker_count > 1:
            console.print(
                f"Joining a cluster of {self.worker_count} workers. "
                "TensorFlow listens on every interface, without authentication"
            )
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        elif len(tf.config.list_logical_devices("GPU")) > 1:
            self.strategy = tf.distribute.MirroredStrategy()
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replica_count: int = self.strategy.num_replicas_in_sync
        self.is_chief: bool = self.worker_count == 1 or self.strategy.extended.should_checkpoint
        self._compiled_broadcast = tf.function(self._broadcast_tensor, autograph=False, reduce_retracing=True)

    def describe_devices(self) -> str:
        """Return the devices that run the training steps, such as "2 GPUs (NVIDIA L4)"."""
        gpus = tf.config.list_physical_devices("GPU")
        if not gpus:
            return f"the CPU ({os.process_cpu_count()} cores); no GPU is visible to TensorFlow"
        names = {tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus}
        noun = "GPU" if len(gpus) == 1 else "GPUs"
        return f"{len(gpus)} {noun} ({', '.join(sorted(names))})"

    def distribute_dataset(self, build_shard: Callable[[int, int], tf.data.Dataset]) -> Iterator[Any]:
        """Return an iterator of per-replica batches. `build_shard(index, count)` builds the batches of one worker."""
        if self.replica_count == 1:
            return iter(build_shard(0, 1))
        replicas_per_worker = self.replica_count // self.worker_count

        def build_replica_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            shard = build_shard(context.input_pipeline_id, context.num_input_pipelines)
            worker_batch_size = shard.element_spec[0].shape[0]
            return shard.rebatch(worker_batch_size // replicas_per_worker, drop_remainder=True)

        return iter(self.strategy.distribute_datasets_from_function(build_replica_batches))

    def broadcast(self, values: Any, dtype: type = np.float32) -> Any:
        """Return the chief's `values` as an array on every worker. All workers must pass the same shape."""
        array: Any = np.asarray(values, dtype)
        if self.worker_count == 1:
            return array
        return self._compiled_broadcast(tf.constant(array if self.is_chief else np.zeros_like(array))).numpy()

    def broadcast_variables(self, variables: Sequence[keras.Variable]) -> None:
        """Assign the chief's values to `variables` on every worker, in one collective operation."""
        if self.worker_count == 1:
            return
        local_values = [variable.numpy() for variable in variables]
        flat_values = np.concatenate([value.ravel() for value in local_values], dtype=np.float64)
        offsets = np.cumsum([value.size for value in local_values])[:-1]
        chief_values = np.split(self.broadcast(flat_values, np.float64), offsets)
        for variable, local_value, chief_value in zip(variables, local_values, chief_values, strict=True):
            variable.assign(chief_value.reshape(local_value.shape).astype(local_value.dtype))

    def wait_at_barrier(self) -> None:
        """Block until every worker calls this. TensorFlow treats a worker that exits early as failed."""
        self.broadcast([0])

    @contextmanager
    def handle_worker_errors(self) -> Iterator[None]:
        """Raise `WorkerLostError` in place of TensorFlow's errors for an unreachable worker."""
        try:
            yield
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError) as error:
            raise WorkerLostError("another worker has stopped; restart all workers to resume") from error

    def _broadcast_tensor(self, tensor: tf.Tensor) -> tf.Tensor:
        """Return the first replica's `tensor`, as an all-reduce to which the other replicas contribute zeros."""

        def run_on_replica() -> tf.Tensor:
            context = tf.distribute.get_replica_context()
            is_first_replica = tf.cast(context.replica_id_in_sync_group == 0, tensor.dtype)
            return context.all_reduce("SUM", tensor * is_first_replica)

        return self.strategy.experimental_local_results(self.strategy.run(run_on_replica))[0]


def all_gather(batch: tf.Tensor) -> tf.Tensor:
    """Differentiably concatenate every replica's `batch` along axis 0. Call it inside a training step."""
    context = tf.distribute.get_replica_context()
    return context.all_gather(tf.identity(batch), axis=0) if context.num_replicas_in_sync > 1 else batch


def _read_worker_count() -> int:
    """Validate the `TF_CONFIG` environment variable and return its number of workers, or 1 if it is unset."""
    text = os.environ.get("TF_CONFIG", "").strip()
    if not text:
        return 1
    message = f"TF_CONFIG must be like {json.dumps(EXAMPLE_TF_CONFIG)}, with this worker's index"
    try:
        config = json.loads(text)
        cluster = config["cluster"]
        task = config["task"]
        is_valid = 0 <= task["index"] < len(cluster[task["type"]]) and set(cluster) <= {"chief", "worker"}
        worker_count = sum(len(addresses) for addresses in cluster.values())
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(message) from error
    if not is_valid:
        raise InputError(message)
    return worker_count
