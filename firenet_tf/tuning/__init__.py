"""The firefly and waterwheel algorithms, as NumPy ask/tell optimizers and as Keras Tuner oracles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from firenet_tf.tuning.optimizers.firefly import Firefly
from firenet_tf.tuning.optimizers.waterwheel import Waterwheel

if TYPE_CHECKING:
    from firenet_tf.tuning.oracles.progress import report_progress
    from firenet_tf.tuning.oracles.swarm import FireflyOracle, WaterwheelOracle

__all__ = ["Firefly", "FireflyOracle", "Waterwheel", "WaterwheelOracle", "report_progress"]
_LAZY_MODULES = {"FireflyOracle": "swarm", "WaterwheelOracle": "swarm", "report_progress": "progress"}


def __getattr__(name: str) -> Any:
    """Import the oracles lazily: they load Keras Tuner and TensorFlow, which the optimizers do not need."""
    if name in _LAZY_MODULES:
        return getattr(import_module(f"firenet_tf.tuning.oracles.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
