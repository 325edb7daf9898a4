"""Pruning and distillation need PyTorch and pytorch-optimizer, from the teacher extra."""

import numpy as np
import pytest

from firenet_tf.export.channel_removal import remove_unused_channels
from firenet_tf.models import load_preset

torch = pytest.importorskip("torch")
pytest.importorskip("pytorch_optimizer")

from experiments.distillation import compression, pruning  # noqa: E402
from experiments.distillation.keras_weights import dump_model, load_weights  # noqa: E402
from experiments.distillation.refitting import refit_convolutions  # noqa: E402
from experiments.distillation.student import Student  # noqa: E402


@pytest.fixture
def model():
    return load_preset("seg_512")


@pytest.fixture
def arrays(model, tmp_path):
    dump_model(model, tmp_path / "original.npz")
    return dict(np.load(tmp_path / "original.npz"))


@pytest.fixture
def batches():
    torch.manual_seed(0)
    return list(torch.nn.functional.interpolate(255 * torch.rand(32, 3, 16, 16), 128, mode="bilinear").split(16))


def prune_network(arrays, batches):
    original = Student(arrays).eval()
    kept = pruning.select_kept_channels(
        original, {name: count // 2 for name, count in compression.KEPT_CHANNEL_COUNTS.items()}, batches
    )
    return original, Student(pruning.gather_weights(arrays, kept)).eval(), kept


def compute_error(first, second, images):
    with torch.no_grad():
        return float((first(images) - second(images)).square().mean())


def test_refit_convolutions_reduces_error_of_pruned_network(arrays, batches):
    original, pruned, kept = prune_network(arrays, batches)
    error_before = compute_error(original, pruned, batches[0])
    refit_convolutions(pruned, original, kept, batches)
    assert compute_error(original, pruned, batches[0]) < 0.2 * error_before


def test_scattered_weights_export_as_pruned_network(model, arrays, batches, tmp_path):
    original, pruned, kept = prune_network(arrays, batches)
    refit_convolutions(pruned, original, kept, batches)
    np.savez(tmp_path / "pruned.npz", **pruning.scatter_weights(pruned.get_keras_weights(), arrays, kept))
    load_weights(model, tmp_path / "pruned.npz")
    narrow_model = remove_unused_channels(model)
    assert narrow_model.get_layer("blocks.4.0.conv_pw").filters == 112
    assert narrow_model.get_layer("decoder03_merge").filters == 8
    with torch.no_grad():
        expected = pruned(batches[0]).sigmoid().permute(0, 2, 3, 1).numpy()
    assert np.array(narrow_model(batches[0].permute(0, 2, 3, 1).numpy())) == pytest.approx(expected, abs=2e-3)


def test_find_kept_channels_recovers_selection_from_scattered_weights(arrays, batches):
    _, pruned, kept = prune_network(arrays, batches)
    assert (
        pruning.find_kept_channels(arrays | pruning.scatter_weights(pruned.get_keras_weights(), arrays, kept)) == kept
    )
