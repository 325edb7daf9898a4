import pytest

from firenet_tf import InputError
from firenet_tf.data import loading
from firenet_tf.data.dataset import Dataset
from firenet_tf.data.loading import open_dataset


@pytest.fixture
def empty_core(monkeypatch):
    monkeypatch.setattr(loading, "load_public_dataset", lambda _: Dataset("core", ()))


@pytest.mark.usefixtures("mirror_server")
def test_open_dataset_reports_failed_download(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "user_cache_path", lambda _: tmp_path / "cache")
    with pytest.raises(InputError, match=r"cannot download .*404"), open_dataset("public"):
        pass


def test_open_dataset_rejects_incomplete_local_copy(tmp_path):
    with pytest.raises(InputError, match="lacks 6,995"), open_dataset("public", tmp_path):
        pass


@pytest.mark.usefixtures("empty_core")
def test_open_dataset_warns_of_missing_extension(tmp_path):
    with open_dataset("public", tmp_path, for_training=True) as dataset:
        assert "only public-core is used" in dataset.warnings[0]


@pytest.mark.usefixtures("empty_core")
def test_open_dataset_rejects_incomplete_extension(tmp_path):
    (tmp_path / "extension").mkdir()
    with pytest.raises(InputError, match="lacks 15,420"), open_dataset("public", tmp_path, for_training=True):
        pass
