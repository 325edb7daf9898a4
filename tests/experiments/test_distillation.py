"""The training stage's tests need PyTorch, from the teacher extra."""

import numpy as np
import pytest
from PIL import Image

from experiments.distillation.packing import pack_examples
from firenet_tf.data.dataset import NEGATIVE, Example, Masks
from tests.helpers.stubs import build_tiny_overrides

torch = pytest.importorskip("torch")

from experiments.distillation import losses, pseudo_labels, sampling  # noqa: E402
from experiments.distillation.dataset import Archive, load_dataset  # noqa: E402
from experiments.distillation.student import Student  # noqa: E402


@pytest.fixture
def dataset(tmp_path):
    """Fire is pure red. The views are a mask, a box, an unlabeled image, and a large negative with its two tiles."""
    rgb = np.zeros((300, 400, 3), np.uint8)
    rgb[75:150, 100:200, 0] = 255
    Image.fromarray(rgb).save(tmp_path / "fire.png")
    Image.new("RGB", (1152, 576), (0, 0, 60)).save(tmp_path / "clear.png")
    smoke_boxes = {"smoke": ((0.5, 0.5, 1, 1),)}
    examples = [
        Example(tmp_path / "fire.png", "masks", "train", {"fire": "mask"}, lambda: Masks(fire=rgb[..., 0] > 0)),
        Example(tmp_path / "fire.png", "boxes", "train", {"smoke": "yes"}, read_boxes=lambda: smoke_boxes),
        Example(tmp_path / "fire.png", "unlabeled", "train", {}),
        Example(tmp_path / "clear.png", "clear", "train", NEGATIVE),
    ]
    pack_examples(examples, tmp_path / "examples.zip")
    return load_dataset(Archive(tmp_path / "examples.zip"), "cpu")


def predict_red(images):
    """A model that finds fire where the image is red, and never smoke."""
    red = torch.nn.functional.avg_pool2d(images[:, :1], 4)
    return torch.cat([(red - 128) / 10, torch.full_like(red, -12)], 1)


def test_load_dataset_rasterizes_labels_and_tiles_large_images(dataset):
    assert [view.window for view in dataset.views[3:]] == [(0, 0, 1152, 576), (0, 0, 576, 576), (576, 0, 1152, 576)]
    assert (dataset.targets[0, 0] / 255).mean() == pytest.approx(1 / 16, abs=0.002)
    assert (dataset.weights[:4] / 255).mean((2, 3)).numpy() == pytest.approx(
        np.array([[1, 0], [0, 0.4 * 0.75], [0, 0], [1, 1]]), abs=0.01
    )


def test_apply_pseudo_labels_fills_unknown_classes_and_ignores_missed_box(dataset):
    pseudo_labels.apply_pseudo_labels(predict_red, dataset)
    assert (dataset.targets[2, 0] / 255).mean() == pytest.approx(1 / 16, abs=0.005)
    assert dataset.weights[2].min() == 255
    assert dataset.weights[1, 1, 150:, 150:].max() == 0
    assert dataset.targets[3:].max() == 0


def test_labels_follow_pixels_through_augmentation_and_candidate_crops(dataset):
    torch.manual_seed(0)
    batch = sampling.BatchSampler(dataset, torch.tensor([1.0, 0, 0, 0, 0, 0]), 24).sample_batch()
    candidates = sampling.sample_candidates(batch, predict_red(batch.images), 24)
    for _, images, labels in batch, candidates:
        redness = torch.nn.functional.avg_pool2d(images[:, 0] - images[:, 2], 2)
        assert redness[labels[:, 0] > 0.9].quantile(0.05) > 50
        assert (redness[labels[:, 0] == 0] > 50).float().mean() < 0.005


def test_compute_loss_ignores_unknown_pixels_and_prefers_targets():
    labels = torch.zeros(1, 6, 64, 64)
    labels[:, 0, 16:32, 16:32] = 1
    labels[:, 2] = 1
    correct = 16 * torch.nn.functional.avg_pool2d(labels[:, :2], 2) - 8
    with_smoke = torch.cat([correct[:, :1], -correct[:, 1:]], 1)
    with_false_peak = correct.clone()
    with_false_peak[0, 0, 30, 30] = 8
    assert losses.compute_loss(correct, labels, 0.15) < 0.01
    assert losses.compute_loss(with_smoke, labels, 0.15) == losses.compute_loss(correct, labels, 0.15)
    assert losses.compute_loss(with_false_peak, labels, 0.15) > 1


def test_student_matches_keras_and_converts_back(tmp_path):
    from experiments.distillation.keras_weights import dump_model, load_weights
    from firenet_tf.config.loader import load_experiment
    from firenet_tf.models import build_segmenter

    model = build_segmenter(
        load_experiment("seg_512", build_tiny_overrides(**{"model.encoder.bn_folded_stages": 3})).model
    )
    images = np.random.default_rng(0).uniform(0, 255, (2, 128, 128, 3)).astype(np.float32)
    tensor = torch.from_numpy(images).permute(0, 3, 1, 2)
    dump_model(model, tmp_path / "initial.npz")
    student = Student(dict(np.load(tmp_path / "initial.npz")))
    student.unfold_batch_norms(tensor)
    with torch.no_grad():
        assert student(tensor).sigmoid().permute(0, 2, 3, 1).numpy() == pytest.approx(np.array(model(images)), abs=1e-3)
        student.train()(tensor)  # Moves the statistics, so that the initial weights no longer match.
        expected = student.eval()(tensor).sigmoid().permute(0, 2, 3, 1).numpy()
    student.save_keras_weights(tmp_path / "trained.npz")
    assert np.array(model(images)) != pytest.approx(expected, abs=1e-3)
    load_weights(model, tmp_path / "trained.npz")
    assert np.array(model(images)) == pytest.approx(expected, abs=1e-3)


def test_validate_scores_masks_and_negatives_of_val(dataset):
    pytest.importorskip("transformers")
    from experiments.distillation.train import validate

    dataset.views = [view._replace(record=view.record._replace(split="val")) for view in dataset.views]
    summary = dict(item.rsplit(" ", 1) for item in validate(predict_red, dataset).split(", "))
    assert float(summary["masks"]) > 0.95
    assert float(summary["false alarms"]) == 0
