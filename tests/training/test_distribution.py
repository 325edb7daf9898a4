import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from firenet_tf.config.loader import load_experiment
from firenet_tf.errors import TrainingError
from firenet_tf.training.distribution import Distribution
from firenet_tf.training.runner import train_model
from tests.helpers.stubs import run_cli
from tests.helpers.training_runs import build_minimal_overrides, create_task, format_set_options

DETERMINISTIC_SETTINGS = {
    "model.dropout": "[0,0]",
    "schedule.optimizer": "sgd",
    "schedule.rate": 0.001,  # A high learning rate amplifies rounding, which depends on the processor and thread count.
}
OVERRIDES = build_minimal_overrides(steps=3, validations=1, **DETERMINISTIC_SETTINGS)
WORKER_TIMEOUT_S = 400


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_worker(cluster, index, data_directory, output_directory):
    tf_config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
    arguments = ["train", "seg_512", "--data", data_directory, "--out", output_directory]
    return subprocess.Popen(
        [sys.executable, "-m", "firenet_tf", *arguments, *format_set_options(OVERRIDES)],
        env=os.environ | {"TF_CONFIG": json.dumps(tf_config)},
        stderr=subprocess.PIPE,
        text=True,
    )


def concatenate_momentum(checkpoint):
    return np.concatenate([checkpoint[name].ravel() for name in sorted(checkpoint) if "momentum" in name])


def test_two_workers_match_single_process_and_only_chief_writes(synthetic_dataset_directory, tmp_path):
    cluster = {"worker": [f"127.0.0.1:{find_free_port()}" for _ in range(2)]}
    workers = [
        start_worker(cluster, index, synthetic_dataset_directory, tmp_path / name)
        for index, name in enumerate(["chief", "worker"])
    ]
    try:
        logs = [worker.communicate(timeout=WORKER_TIMEOUT_S)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], logs
    assert (tmp_path / "chief/report.html").exists()
    assert not (tmp_path / "worker").exists()

    task = create_task(load_experiment("seg_512", OVERRIDES), synthetic_dataset_directory)
    assert train_model(task, tmp_path / "single", Distribution()).step == 3
    with np.load(tmp_path / "chief/checkpoint.npz") as actual, np.load(tmp_path / "single/checkpoint.npz") as expected:
        assert set(actual) == set(expected)
        assert np.abs(expected["detail_norm/moving_variance"] - 1).min() > 1
        for name in set(expected) - {"state"}:
            assert np.allclose(actual[name], expected[name], rtol=1e-3, atol=1e-4), name
        # Three steps barely change the weights, so the updates are compared too.
        expected_momentum = concatenate_momentum(expected)
        momentum_error = np.linalg.norm(concatenate_momentum(actual) - expected_momentum)
        assert momentum_error < 0.01 * np.linalg.norm(expected_momentum)


@pytest.mark.parametrize(
    "tf_config", ["{", "[]", '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}']
)
def test_train_rejects_invalid_tf_config(tf_config, synthetic_dataset_directory, monkeypatch, tmp_path):
    monkeypatch.setenv("TF_CONFIG", tf_config)
    result = run_cli("train", "seg_512", "--data", synthetic_dataset_directory, "--out", tmp_path)
    assert result.exit_code == 2
    assert "TF_CONFIG must be like" in result.stderr


def test_handle_worker_errors_raises_training_error():
    with pytest.raises(TrainingError, match="another worker has stopped"), Distribution().handle_worker_errors():
        raise tf.errors.UnavailableError(None, None, "connection reset")
