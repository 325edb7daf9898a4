"""Infers from a metric's name whether it is minimized or maximized.

Keras Tuner's own inference minimizes every built-in metric that is missing from its list, such as `r2_score`.
"""

import re
from typing import Literal

from firenet_tf.errors import InputError

_MAXIMIZED_PATTERN = re.compile(
    r"_(dice|m?io_?u|jaccard|f1|f_?beta|found|acc|accuracy|auc|precision|recall|sensitivity|specificity|r2"
    r"|correlation|true_positives|true_negatives)(?=_)"
)
_MINIMIZED_PATTERN = re.compile(
    r"_(error|distance|divergence|ce|crossentropy|hinge|poisson|huber|log_?cosh|r?mse|mae|mape|msle|kld|tversky"
    r"|false_positives|false_negatives|false_alarms|latency)(?=_)"
)
_AMBIGUOUS_PATTERN = re.compile(
    r"(?<!_mean)(?<!_fire)(?<!_smoke)_dice(_\d+)?_$|_(cosine_similarity|neg|negative|not|minus|inverse)_"
)
"""`keras.losses` has a `dice` and a `cosine_similarity`, whose names Keras may prefix with a model output's name."""


def infer_direction(metric_name: str) -> Literal["min", "max"]:
    """Return the direction in which the metric `metric_name` improves.

    Raises:
        InputError: The name does not determine the direction.
    """
    delimited_name = f"_{re.sub(r'[^a-z0-9]+', '_', metric_name.lower())}_"
    is_maximized = bool(_MAXIMIZED_PATTERN.search(delimited_name))
    is_minimized = bool(_MINIMIZED_PATTERN.search(delimited_name))
    if not _AMBIGUOUS_PATTERN.search(delimited_name):
        if "_loss_" in delimited_name:
            return "min"
        if is_maximized != is_minimized:
            return "max" if is_maximized else "min"
    raise InputError(
        f"the name of the objective {metric_name!r} does not determine its direction. Pass "
        f"keras_tuner.Objective({metric_name!r}, 'max') for a score, or keras_tuner.Objective({metric_name!r}, 'min') "
        "for a loss, such as Keras's built-in dice"
    )
