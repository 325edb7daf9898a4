"""Converts an experiment's `search` setting to Keras Tuner hyperparameters."""

from collections.abc import Sequence

from keras_tuner import HyperParameters

from firenet_tf.config.experiment import ExperimentConfig, SearchRange
from firenet_tf.config.loader import apply_overrides
from firenet_tf.data.dataset import Example
from firenet_tf.errors import InputError
from firenet_tf.training.run_directory import hash_config

DIGEST_NAME = "config_digest"
"""A fixed hyperparameter that identifies the base config and the data, so that a search cannot resume with others."""
MIN_INPUT_PX = 64
INPUT_STEP_PX = 64


def build_search_space(
    experiment: ExperimentConfig, examples: Sequence[Example], optimizes_latency: bool
) -> HyperParameters:
    """Return the hyperparameters of `experiment.search`, and a fixed digest of `experiment` and `examples`.

    Nothing in a default search space affects latency, so with `optimizes_latency` it also gets `input_px`.
    """
    domains = dict(experiment.search)
    if optimizes_latency and domains == type(experiment).model_fields["search"].default:
        domains["input_px"] = _list_input_sizes(experiment)
    if not domains:
        raise InputError("the setting search is empty, so there is nothing to tune")
    hyperparameters = HyperParameters()
    for key, domain in domains.items():
        for value in (domain.low, domain.high) if isinstance(domain, SearchRange) else domain:
            apply_overrides(experiment, [(key, value)])  # Reject an invalid key or bound now, not in every trial.
        if isinstance(domain, SearchRange):
            declare = hyperparameters.Int if isinstance(domain.low + domain.high, int) else hyperparameters.Float
            declare(key, domain.low, domain.high, sampling="log" if domain.log else "linear")
        elif isinstance(domain[0], bool) and set(domain) == {False, True}:
            hyperparameters.Boolean(key)
        else:
            hyperparameters.Choice(key, domain)
    hyperparameters.Fixed(DIGEST_NAME, hash_config(experiment, examples))
    return hyperparameters


def _list_input_sizes(experiment: ExperimentConfig) -> list[int]:
    """Return ascending sizes up to `input_px`, from `crop_px` if that is smaller, and otherwise from half of it."""
    min_px = experiment.crop_px if experiment.crop_px < experiment.input_px else experiment.input_px // 2
    return sorted(range(experiment.input_px, max(min_px, MIN_INPUT_PX) - 1, -INPUT_STEP_PX))
