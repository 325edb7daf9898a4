"""The serializable state of a swarm optimizer."""

from typing import Any

from pydantic import BaseModel, ConfigDict

_JSON_KEYS = {
    "result_index": "result",
    "stagnation_count": "stalls",
    "move_count": "turns",
    "individual_index": "member",
    "objective_weights": "weights",
    "rng_state": "rng",
    "individuals": "members",
    "proposal_count": "asked",
    "dimension_added_at": "added_at",
    "cardinalities": "levels",
    "is_categorical": "unordered",
    "surrogate_log_hyperparameters": "surrogate",
}
"""The key in `oracle.json` of each field that is stored under another name. Stored searches depend on these keys."""


class _StateModel(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: _JSON_KEYS.get(name, name), validate_by_name=True, serialize_by_alias=True
    )


class Individual(_StateModel):
    """One member of the population."""

    result_index: int | None = None
    """The index in `SwarmOptimizer.points` of its position, or None until its first successful evaluation."""
    stagnation_count: int = 0
    """The number of its consecutive moves without improvement."""
    move_count: int = 0


class PendingEvaluation(_StateModel):
    """A proposal whose cost has not been reported."""

    individual_index: int
    point: list[float]
    objective_weights: list[float]
    """The scalarization weights under which it was proposed."""


class SwarmState(_StateModel):
    """Everything that a `SwarmOptimizer` needs to resume. Its attributes document the fields."""

    rng_state: dict[str, Any]
    individuals: list[Individual]
    points: list[list[float]]
    costs: list[list[float] | None]
    pending: dict[int, PendingEvaluation]
    proposal_count: int
    dimension_added_at: list[int]
    cardinalities: list[int]
    is_categorical: list[bool]
    surrogate_log_hyperparameters: list[float]
