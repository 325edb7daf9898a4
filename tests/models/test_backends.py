import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from firenet_tf.models.loading import load_keras_model
from tests.helpers import backend_outputs
from tests.helpers.predict_runs import PROJECT_ROOT


@pytest.fixture(scope="module")
def tensorflow_outputs(tmp_path_factory):
    return backend_outputs.compute_outputs(tmp_path_factory.mktemp("tensorflow"))


@pytest.mark.parametrize(
    "backend",
    [
        "jax",
        pytest.param("torch", marks=pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")),
    ],
)
def test_backend_predicts_trains_and_saves_like_tensorflow(backend, tensorflow_outputs, tmp_path):
    command = [sys.executable, "-m", backend_outputs.__name__, tmp_path]
    # Each function runs once, so XLA's optimizations cost more than they save.
    environment = os.environ | {"KERAS_BACKEND": backend, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run(command, env=environment, cwd=PROJECT_ROOT, check=True)

    with np.load(tmp_path / backend_outputs.OUTPUTS_FILE) as outputs:
        assert outputs["backend"] == backend
        for name, expected in tensorflow_outputs.items():
            np.testing.assert_allclose(outputs[name], expected, atol=1e-4, equal_nan=False, err_msg=name)
    assert tensorflow_outputs["seg_512"].max() > 0.5
    assert load_keras_model(tmp_path / backend_outputs.MODEL_FILE).get_layer("blocks.0.0.conv.norm").synchronized
