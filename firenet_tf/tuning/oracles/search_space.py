"""Maps Keras Tuner hyperparameters to the unit cube."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from keras_tuner.engine.hyperparameters import Boolean, Choice, Fixed, HyperParameter, Int

from firenet_tf.utils.typing import BoolArray, FloatArray

INACTIVE_FEATURE_VALUE = 0.5
"""The surrogate's input for a conditional hyperparameter whose condition does not hold."""


def get_hyperparameter_key(hp: HyperParameter) -> str:
    """Return a unique key for `hp`. Hyperparameters with different conditions may share a name."""
    return json.dumps([hp.name, [condition.get_config() for condition in hp.conditions]])


def get_domain(hp: HyperParameter) -> dict[str, Any]:
    """Return the type and range of `hp`, in a form that a round trip through Keras Tuner's protobufs preserves."""
    config = {
        key: value
        for key, value in hp.get_config().items()
        if key not in ("name", "conditions", "default") and value is not None
    }
    return {"type": type(hp).__name__, **config}


def get_cardinality(hp: HyperParameter) -> int:
    """Return the number of values that divide the coordinate of `hp` equally, or 0 for a range without a step."""
    if isinstance(hp, Choice | Boolean):
        return len(list(hp.values))
    return hp._get_n_values() if hp.step else 0


def is_categorical(hp: HyperParameter) -> bool:
    """Return whether the values of `hp` are unordered."""
    return isinstance(hp, Boolean) or (isinstance(hp, Choice) and not hp.ordered)


def get_default_coordinate(hp: HyperParameter) -> float:
    """Return the coordinate in [0, 1] of the default value of `hp`."""
    return float(np.clip(np.nan_to_num(hp.value_to_prob(hp.default), nan=0.5), 0, 1))


class _Entry(NamedTuple):
    hp: HyperParameter
    axis: int | None
    """The index of its coordinate, or None if it is `Fixed`."""


class SearchSpace:
    """Assigns one coordinate to each of `hyperparameters` that is not `Fixed`, in declaration order."""

    def __init__(self, hyperparameters: Sequence[HyperParameter]) -> None:
        self.tunable: list[HyperParameter] = []
        """The hyperparameter of each coordinate."""
        self._entries: list[_Entry] = []
        for hp in hyperparameters:
            if isinstance(hp, Fixed):
                self._entries.append(_Entry(hp, None))
            else:
                self._entries.append(_Entry(hp, len(self.tunable)))
                self.tunable.append(hp)
        # Parents must precede their conditional children, but a worker sends its hyperparameters sorted by type.
        self._entries.sort(key=lambda entry: len(entry.hp.conditions))
        self._has_conditions = any(hp.conditions for hp in self.tunable)
        self._has_discrete_axes = any(get_cardinality(hp) for hp in self.tunable)

    def decode_point(self, point: FloatArray) -> dict[str, Any]:
        """Return the value by name of each hyperparameter that is active at `point` (dimensions,)."""
        return {entry.hp.name: value for entry, value in self._resolve_point(point)}

    def get_trial_key(self, values: Mapping[str, Any]) -> str:
        """Return a key that is equal for equivalent trials. A hyperparameter missing from `values` has its default."""
        resolved = self._resolve_active(lambda entry: values.get(entry.hp.name, entry.hp.default))
        return repr(sorted((entry.hp.name, value) for entry, value in resolved))

    def encode_features(self, points: FloatArray) -> FloatArray:
        """Map `points` (count, dimensions) to surrogate inputs (count, features).

        Ordinal coordinates are snapped to their bin centers, categorical ones are one-hot, and inactive ones constant.
        """
        if not (self._has_conditions or self._has_discrete_axes):
            return points
        active_mask = self._compute_active_mask(points)
        feature_blocks = []
        for axis, hp in enumerate(self.tunable):
            features = points[:, axis, None]
            if cardinality := get_cardinality(hp):
                value_indices = np.minimum(features * cardinality, cardinality - 1).astype(int)
                if is_categorical(hp):
                    features = 0.5 * (value_indices == np.arange(cardinality))
                else:
                    features = (value_indices + 0.5) / cardinality
            feature_blocks.append(np.where(active_mask[:, axis, None], features, INACTIVE_FEATURE_VALUE))
        return np.hstack(feature_blocks)

    def generate_grid(self) -> Iterator[FloatArray]:
        """Yield a point for every combination of discrete values, with continuous coordinates at 0.5."""
        return self._expand_grid(np.full(len(self.tunable), 0.5), entry_index=0)

    def _expand_grid(self, point: FloatArray, entry_index: int) -> Iterator[FloatArray]:
        """Yield copies of `point`, varying it in place over the entries from `entry_index` on."""
        if entry_index == len(self._entries):
            yield point.copy()
            return
        hp, axis = self._entries[entry_index]
        if axis is None or not _is_active(hp, self.decode_point(point)):
            yield from self._expand_grid(point, entry_index + 1)
            return
        for coordinate in _generate_grid_coordinates(hp):
            point[axis] = coordinate
            yield from self._expand_grid(point, entry_index + 1)

    def _compute_active_mask(self, points: FloatArray) -> BoolArray:
        """Return whether each coordinate of `points` (count, dimensions) belongs to an active hyperparameter."""
        if not self._has_conditions:
            return np.ones(points.shape, bool)
        mask = np.zeros(points.shape, bool)
        for index, point in enumerate(points):
            active_axes = [entry.axis for entry, _ in self._resolve_point(point) if entry.axis is not None]
            mask[index, active_axes] = True
        return mask

    def _resolve_point(self, point: FloatArray) -> Iterator[tuple[_Entry, Any]]:
        coordinates = point.tolist()

        def decode_entry(entry: _Entry) -> Any:
            return entry.hp.default if entry.axis is None else _decode_coordinate(entry.hp, coordinates[entry.axis])

        return self._resolve_active(decode_entry)

    def _resolve_active(self, get_value: Callable[[_Entry], Any]) -> Iterator[tuple[_Entry, Any]]:
        """Yield each entry whose conditions hold, with its value from `get_value`, and only the first of each name."""
        values: dict[str, Any] = {}
        for entry in self._entries:
            name = entry.hp.name
            if name not in values and _is_active(entry.hp, values):
                values[name] = get_value(entry)
                yield entry, values[name]


def _is_active(hp: HyperParameter, values: dict[str, Any]) -> bool:
    return all(condition.is_active(values) for condition in hp.conditions)


def _decode_coordinate(hp: HyperParameter, coordinate: float) -> Any:
    """Return the value of `hp` at `coordinate`. `prob_to_value` alone exceeds the range at 0 and 1."""
    value = hp.prob_to_value(min(coordinate, 1 - 1e-12))
    if hasattr(hp, "min_value"):
        return min(max(value, hp.min_value), hp.max_value)
    return value


def _generate_grid_coordinates(hp: HyperParameter) -> Iterator[float]:
    if isinstance(hp, Int) and not hp.step:
        return map(hp.value_to_prob, range(hp.min_value, hp.max_value + 1))
    bin_count = get_cardinality(hp) or 1
    return ((index + 0.5) / bin_count for index in range(bin_count))
