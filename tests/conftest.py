import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from firenet_tf import Detector
from firenet_tf.cli import predict
from firenet_tf.data.synthetic import write_synthetic_dataset
from tests.helpers.flight_data import RedChannelRunner
from tests.helpers.stubs import generate_flame_image

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOW_DIRECTORIES = {"training", "models", "export", "experiments", "reports", "tuning"}


def pytest_collection_modifyitems(config, items):
    """Schedule the slowest files first, so that no worker is left running one at the end."""
    items.sort(key=lambda item: SLOW_DIRECTORIES.isdisjoint(item.path.relative_to(config.rootpath).parts))


def pytest_collection_finish():
    """Keep the garbage collector from rescanning the imported modules, which takes a sixth of a Keras test's time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def isolate_corpus_environment(monkeypatch):
    monkeypatch.delenv("FIRENET_CORPUS", raising=False)
    monkeypatch.setenv("FIRENET_CORPUS_URL", "file:///no-corpus-in-tests")


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture
def stub_detector(monkeypatch):
    """Make `firenet predict` report red pixels as fire."""
    monkeypatch.setattr(predict, "Detector", lambda *_, **__: Detector(RedChannelRunner(), tiles=False))


@pytest.fixture(scope="session")
def synthetic_dataset_directory(tmp_path_factory):
    """The generated dataset, which tests must not modify."""
    directory = tmp_path_factory.mktemp("sample")
    write_synthetic_dataset(directory)
    return directory


@pytest.fixture
def field_data_directory():
    """Real drone files, whose licenses keep them out of the repository."""
    if "FIRENET_FIELD_DATA" not in os.environ:
        pytest.skip("FIRENET_FIELD_DATA is not set")
    return Path(os.environ["FIRENET_FIELD_DATA"])


@pytest.fixture
def fire_image():
    return generate_flame_image()[0]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
