import json
import os
import shutil
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path

import keras_tuner
import pytest

from firenet_tf import InputError
from firenet_tf.tuning import FireflyOracle, WaterwheelOracle
from firenet_tf.tuning.oracles.worker_monitor import WorkerMonitor
from tests.tuning.distributed_search import HANGING_WORKER_ID, TRIAL_COUNT
from tests.tuning.search_utils import (
    PROJECT_NAME,
    FunctionTuner,
    mixed_space_objective,
    quadratic_objective,
    run_search,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def get_history(tuner):
    return [(trial.hyperparameters.values, trial.score) for trial in tuner.oracle.trials.values()]


def run_seeded_search(directory):
    return run_search(FireflyOracle(max_trials=12, seed=0), mixed_space_objective, directory)


@pytest.fixture(scope="module")
def uninterrupted_history(tmp_path_factory):
    return get_history(run_seeded_search(tmp_path_factory.mktemp("uninterrupted")))


# Consecutive writes at the start of the search, and after the population is initialized.
@pytest.mark.parametrize("interrupted_write", [*range(1, 8), *range(43, 50)])
def test_search_resumes_identically_after_partial_write(
    tmp_path, monkeypatch, interrupted_write, uninterrupted_history
):
    write_numbers = count(1)
    write_text = Path.write_text

    def write_text_or_interrupt(path, text, **options):
        if next(write_numbers) == interrupted_write:
            write_text(path, text[: len(text) // 2], **options)
            raise KeyboardInterrupt
        write_text(path, text, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", write_text_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_seeded_search(tmp_path)
    trial_paths = (tmp_path / PROJECT_NAME).glob("trial_*/trial.json")
    saved_statuses = [json.loads(path.read_text())["status"] for path in trial_paths]

    resumed = run_seeded_search(tmp_path)

    assert get_history(resumed) == uninterrupted_history
    assert len(resumed.evaluated_values) == 12 - saved_statuses.count("COMPLETED")


@pytest.mark.parametrize("corrupt_file", [Path.unlink, lambda path: path.write_text("")], ids=["missing", "empty"])
def test_search_resumes_without_tuner_state_file(tmp_path, corrupt_file):
    original = run_search(FireflyOracle(max_trials=5, seed=0), quadratic_objective, tmp_path)
    corrupt_file(tmp_path / PROJECT_NAME / "tuner0.json")
    resumed = run_search(FireflyOracle(max_trials=11, seed=0), quadratic_objective, tmp_path)
    assert get_history(resumed)[:5] == get_history(original)
    assert len(resumed.evaluated_values) == 6


def test_oracle_restores_trial_files_after_directory_is_deleted(tmp_path):
    call_indices = count()

    def deleting_objective(hp):
        if next(call_indices) == 4:
            shutil.rmtree(tmp_path / PROJECT_NAME)
        return quadratic_objective(hp)

    original = run_search(FireflyOracle(max_trials=6, seed=0), deleting_objective, tmp_path)
    reloaded = FunctionTuner(FireflyOracle(max_trials=6), quadratic_objective, tmp_path)
    assert get_history(reloaded) == get_history(original)


@pytest.mark.parametrize(
    ("changed_objective", "declare_space", "message"),
    [
        (lambda hp: hp.Float("x", 0, 1) + hp.Float("y", -5, 5), True, "x is"),
        (lambda hp: hp.Float("x", 0, 1) + hp.Float("y", -5, 5), False, "x is"),
        (lambda hp: hp.Float("x", -5, 5), True, "also has y"),
        (lambda hp: quadratic_objective(hp) + hp.Int("z", 0, 1), True, "has no z"),
    ],
    ids=["changed_range", "changed_range_inside_trial", "removed", "added"],
)
def test_resume_rejects_changed_search_space_and_keeps_trials(tmp_path, changed_objective, declare_space, message):
    original = run_search(FireflyOracle(max_trials=4), quadratic_objective, tmp_path, declare_space=declare_space)
    with pytest.raises(InputError, match=f"another search.*{message}"):
        run_search(FireflyOracle(max_trials=8), changed_objective, tmp_path, declare_space=declare_space)
    resumed = run_search(FireflyOracle(max_trials=8), quadratic_objective, tmp_path, declare_space=declare_space)
    assert get_history(resumed)[:4] == get_history(original)
    assert len(resumed.evaluated_values) == 4


def dependent_int_objective(hp):
    first = hp.Int("first", 2, 9)
    return first + hp.Int("second", 1, first) + hp.Float("x", 0, 1)


def dependent_choice_objective(hp):
    hp.Choice("width", [16, 32, 64])
    width = hp.get("width")
    return hp.Choice("bottleneck", [width // 4, width // 2]) + hp.Fixed("stride", width // 8) + hp.Float("x", 0, width)


@pytest.mark.parametrize("objective", [dependent_int_objective, dependent_choice_objective])
@pytest.mark.parametrize("declare_space", [False, True])
@pytest.mark.parametrize("first_trial_count", [1, 4])
@pytest.mark.filterwarnings("ignore:.* was declared with a different domain")
def test_search_resumes_with_domain_that_depends_on_another_value(
    tmp_path, objective, declare_space, first_trial_count
):
    def run_until(trial_count):
        return run_search(
            FireflyOracle(max_trials=trial_count, seed=0), objective, tmp_path, declare_space=declare_space
        )

    original = run_until(first_trial_count)
    resumed = run_until(8)
    assert get_history(resumed)[:first_trial_count] == get_history(original)
    assert [trial.status for trial in resumed.oracle.trials.values()] == ["COMPLETED"] * 8


def test_resume_warns_that_later_hyperparameter_keeps_stored_domain(tmp_path):
    run_search(FireflyOracle(max_trials=2), quadratic_objective, tmp_path)
    with pytest.warns(UserWarning, match="y was declared with a different domain.*'max_value': 5"):
        resumed = run_search(
            FireflyOracle(max_trials=3), lambda hp: hp.Float("x", -5, 5) + hp.Float("y", 8, 9), tmp_path
        )
    assert resumed.evaluated_values[0]["y"] <= 5


def test_resume_rejects_changed_algorithm_or_objective_unless_overwriting(tmp_path):
    run_search(FireflyOracle("loss", 2), quadratic_objective, tmp_path)
    with pytest.raises(InputError, match="its algorithm is Firefly, not Waterwheel"):
        run_search(WaterwheelOracle("loss", 2), quadratic_objective, tmp_path)
    with pytest.raises(InputError, match="its objective is"):
        run_search(FireflyOracle(keras_tuner.Objective("loss", "max"), 2), quadratic_objective, tmp_path)
    overwritten = run_search(WaterwheelOracle("loss", 3), quadratic_objective, tmp_path, overwrite=True)
    assert len(overwritten.evaluated_values) == 3


def test_oracle_ignores_second_result_of_reassigned_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(WorkerMonitor, "has_timed_out", lambda _, worker_id: worker_id == "slow")
    oracle = FunctionTuner(FireflyOracle("loss", 1), quadratic_objective, tmp_path, declare_space=True).oracle
    oracle.verbose = 0
    trial = oracle.create_trial("slow")
    assert oracle.create_trial("fast").status == "IDLE"
    assert oracle.create_trial("fast").status == "RUNNING"

    for loss in 1, 2:
        oracle.update_trial(trial.trial_id, {"loss": loss})
        trial.status = "COMPLETED"
        oracle.end_trial(trial)

    assert trial.score == 1
    assert oracle.end_order == ["0"]
    assert oracle.create_trial("fast").status == "STOPPED"


@pytest.fixture
def start_tuner_process(tmp_path, request):
    """Return a function that starts `distributed_search` under a tuner ID. The processes are killed at teardown."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    processes = []

    def start_process(tuner_id):
        environment = os.environ | {
            "KERASTUNER_ORACLE_IP": "127.0.0.1",
            "KERASTUNER_ORACLE_PORT": str(port),
            "KERASTUNER_TUNER_ID": tuner_id,
        }
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.tuning.distributed_search", tmp_path],
            cwd=request.config.rootpath,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        process.kill()


def test_distributed_search_completes_after_worker_is_killed(tmp_path, start_tuner_process):
    chief = start_tuner_process("chief")
    hanging_worker = start_tuner_process(HANGING_WORKER_ID)
    workers = [start_tuner_process("worker1"), start_tuner_process("worker2")]
    for worker in hanging_worker, *workers:
        assert any("ready" in line for line in worker.stdout)
    for worker in hanging_worker, *workers:  # Each worker gets a trial before the next one starts.
        worker.stdin.close()
        assert any("running" in line for line in worker.stdout)

    hanging_worker.kill()

    assert [process.wait(120) for process in (*workers, chief)] == [0, 0, 0]
    trials = FunctionTuner(FireflyOracle(max_trials=TRIAL_COUNT), quadratic_objective, tmp_path).oracle.trials.values()
    assert [trial.status for trial in trials] == ["COMPLETED"] * TRIAL_COUNT
    for trial in trials:
        values = trial.hyperparameters.values
        assert ("penalty" in values) == (values["variant"] == "b")
        expected_score = quadratic_objective(trial.hyperparameters) + values.get("penalty", 1)
        assert trial.score == pytest.approx(expected_score, abs=1e-4)
