"""A complete search, in a single process or as the chief or a worker of a parallel search."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc
from keras_tuner import Objective
from keras_tuner.src.distribute.utils import has_chief_oracle, is_chief_oracle

from firenet_tf.config.experiment import ClassifierExperiment, ExperimentConfig
from firenet_tf.config.loader import load_experiment
from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.errors import InputError, TrainingError
from firenet_tf.evaluation.formatting import GENERATED_NOTICE
from firenet_tf.training.migration import migrate_search, resolve_search_config
from firenet_tf.training.run_directory import RESUME_IGNORED_KEYS
from firenet_tf.training.search.space import DIGEST_NAME, build_search_space
from firenet_tf.training.search.tuner import LATENCY_METRIC, ExperimentTuner, get_trial_overrides
from firenet_tf.training.splits import Splits
from firenet_tf.training.tasks import get_task_class
from firenet_tf.tuning.oracles.progress import report_progress
from firenet_tf.tuning.oracles.swarm import FireflyOracle, SwarmOracle, WaterwheelOracle
from firenet_tf.utils.console import console
from firenet_tf.utils.files import lock_directory, write_json

ORACLE_CLASSES: dict[str, type[SwarmOracle]] = {"firefly": FireflyOracle, "waterwheel": WaterwheelOracle}
SEGMENTER_OBJECTIVES = {
    "dice": Objective("val_mean_dice", "max"),
    "false_alarms": Objective("val_false_alarms", "min"),
    "found": Objective("val_found", "max"),
    "latency": Objective(LATENCY_METRIC, "min"),
}
CLASSIFIER_OBJECTIVES = {
    "accuracy": Objective("val_accuracy", "max"),
    "recall": Objective("val_recall", "max"),
    "specificity": Objective("val_specificity", "max"),
    "latency": Objective(LATENCY_METRIC, "min"),
}
TRIAL_MINUTES = 2.0
SAMPLE_TRIAL_MINUTES = 0.1
BEST_SETTINGS_FILE = "best.json"
PARETO_FRONT_FILE = "front.json"
REPORT_FILE = "search.html"


def run_search(
    name: str,
    experiment: ExperimentConfig,
    dataset: Dataset,
    output_directory: Path,
    *,
    algorithm: str,
    trial_count: int,
    objective_names: Sequence[str],
    seed: int,
    use_surrogate: bool,
) -> tuple[SwarmOracle | None, Splits]:
    """Start or resume the search in `output_directory`, and write its results there.

    Args:
        name: The named experiment. `best.json` holds overrides relative to it.
        experiment: The base config of the trials, with the search space.
        dataset: The training and validation data.
        output_directory: The search directory. A worker does not use it.
        algorithm: A key of `ORACLE_CLASSES`.
        trial_count: The total number of trials, including those already finished.
        objective_names: Keys of the task's objectives. If empty, its first objective is used.
        seed: The oracle's random seed.
        use_surrogate: Whether a Gaussian process selects among the algorithm's proposals.

    Returns:
        The oracle, or None on a worker, and the splits.
    """
    objectives = _select_objectives(name, experiment, objective_names)
    splits = get_task_class(experiment).read_splits(name, experiment, dataset)
    _check_measurable(list(objectives), splits.val)
    if not (experiment.steps or experiment.minutes):
        minutes = SAMPLE_TRIAL_MINUTES if dataset.is_generated else TRIAL_MINUTES
        experiment = experiment.model_copy(update={"minutes": minutes})
    examples = splits.train + splits.val
    experiment = resolve_search_config(output_directory, experiment, examples)
    space = build_search_space(experiment, examples, optimizes_latency="latency" in objectives)
    digest = space[DIGEST_NAME]
    oracle = ORACLE_CLASSES[algorithm](list(objectives.values()), trial_count, seed, space, surrogate=use_surrogate)
    oracle.verbose = 0

    if has_chief_oracle() and not is_chief_oracle():
        with TemporaryDirectory() as temporary_directory:
            _run_worker(ExperimentTuner(oracle, experiment, dataset, splits, Path(temporary_directory)), digest)
        return None, splits

    with lock_directory(output_directory), redirect_stdout(sys.stderr):
        migrate_search(output_directory, experiment, examples)
        tuner = ExperimentTuner(oracle, experiment, dataset, splits, output_directory)
        notice = GENERATED_NOTICE if dataset.is_generated else ""
        try:
            with report_progress(oracle, output_directory / REPORT_FILE, notice):
                if len(oracle.end_order) < trial_count:
                    console.print(f"Progress: {output_directory / REPORT_FILE}")
                    if is_chief_oracle():
                        console.print(f"Waiting for workers at {_get_chief_address()}")
                    tuner.search()
        finally:  # An interrupted search also writes its results.
            _write_results(oracle, output_directory, _compute_base_overrides(name, experiment))
    return oracle, splits


def _select_objectives(name: str, experiment: ExperimentConfig, objective_names: Sequence[str]) -> dict[str, Objective]:
    available = CLASSIFIER_OBJECTIVES if isinstance(experiment, ClassifierExperiment) else SEGMENTER_OBJECTIVES
    for objective_name in objective_names:
        if objective_name not in available:
            raise InputError(f"{name} has no objective {objective_name}; choose from {', '.join(available)}")
    return {objective_name: available[objective_name] for objective_name in objective_names or list(available)[:1]}


def _check_measurable(objective_names: Sequence[str], examples: Sequence[Example]) -> None:
    """Check that the validation `examples` have the annotations that each objective requires."""
    # Finding a negative may decode every mask, so it is skipped for the other objectives.
    has_negative = "false_alarms" in objective_names and any(example.has_negative_label() for example in examples)
    requirements = {
        "dice": ("masks", any("mask" in example.annotation_types.values() for example in examples)),
        "false_alarms": ("no-fire images", has_negative),
        "found": ('images labelled "yes"', any(example.has_image_level_positive for example in examples)),
    }
    for objective_name, (description, is_met) in requirements.items():
        if objective_name in objective_names and not is_met:
            raise InputError(f"the objective {objective_name} needs {description} in the val split")


def _get_chief_address() -> str:
    return f"{os.environ['KERASTUNER_ORACLE_IP']}:{os.environ['KERASTUNER_ORACLE_PORT']}"


def _run_worker(tuner: ExperimentTuner, digest: str) -> None:
    console.print(f"Joining the chief at {_get_chief_address()}")
    try:
        if tuner.oracle.get_space().values.get(DIGEST_NAME) != digest:
            raise InputError("this worker's settings or data differ from the chief's; give both the same options")
        tuner.search()
    except grpc.RpcError as error:
        raise TrainingError(
            f"the chief at {_get_chief_address()} failed or is unreachable: {error.details()}"
        ) from error


def _compute_base_overrides(name: str, experiment: ExperimentConfig) -> dict[str, Any]:
    """Return the overrides that turn the experiment `name` into `experiment`, except its budget and search space."""
    config = experiment.model_dump(exclude=RESUME_IGNORED_KEYS)
    reference = load_experiment(name).model_dump(exclude=RESUME_IGNORED_KEYS)
    return dict(_iterate_differences(config, reference))


def _iterate_differences(
    config: dict[str, Any], reference: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each setting of `config` that differs from `reference`."""
    for key, value in config.items():
        reference_value = reference.get(key)
        has_same_keys = isinstance(value, dict) and value.keys() == (reference_value or {}).keys()
        # A dotted key cannot address an entry whose own name has a dot, as a dataset group's may.
        if has_same_keys and not any("." in nested_key for nested_key in value):
            yield from _iterate_differences(value, reference[key], f"{prefix}{key}.")
        elif value != reference_value:
            yield prefix + key, value


def _write_results(oracle: SwarmOracle, directory: Path, base_overrides: dict[str, Any]) -> None:
    pareto_front = [
        {**entry, "values": base_overrides | get_trial_overrides(oracle.trials[entry["trial_id"]])}
        for entry in oracle.pareto_front()
    ]
    if pareto_front:
        write_json(directory / PARETO_FRONT_FILE, pareto_front, indent=1)
        write_json(directory / BEST_SETTINGS_FILE, pareto_front[0]["values"], indent=1)
