"""These tests need the teacher extra. A small, randomly initialized DINOv2 replaces the pretrained one."""

import numpy as np
import pytest
from PIL import Image

from experiments.label import train_teacher
from firenet_tf.data.dataset import NEGATIVE, Example, Masks

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from experiments import teacher  # noqa: E402


@pytest.fixture(autouse=True)
def stub_backbone(monkeypatch):
    def create_backbone(name, revision, dtype):
        torch.manual_seed(0)
        config = transformers.Dinov2Config(hidden_size=16, num_attention_heads=2, image_size=252)
        return transformers.Dinov2Model(config).to(dtype)

    monkeypatch.setattr(teacher.AutoModel, "from_pretrained", create_backbone)


def create_fire_example(directory, top, left):
    """Return an example with a red 24×24 square on a 72×72 green image. Its smoke is not annotated."""
    mask = np.zeros((72, 72), bool)
    mask[top : top + 24, left : left + 24] = True
    path = directory / f"{top}_{left}.png"
    Image.fromarray(np.where(mask[..., None], (255, 0, 0), (0, 120, 0)).astype(np.uint8)).save(path)
    return Example(path, "group", "train", {"fire": "mask"}, lambda: Masks(fire=mask))


def test_build_target_ignores_unknown_class(tmp_path):
    example = create_fire_example(tmp_path, 0, 24)
    fire_target, smoke_target = teacher.build_target(example).numpy()
    assert np.array_equal(fire_target, example.read_masks()["fire"])
    assert (smoke_target == -1).all()
    assert not teacher.build_target(Example(example.image, "group", "train", NEGATIVE)).any()


def test_extract_features_returns_one_map_per_example(tmp_path):
    features = teacher.extract_features([create_fire_example(tmp_path, 0, left) for left in range(5)])
    assert [feature_map.shape for feature_map in features] == [(32, 18, 18)] * 5


def test_teacher_segments_fire_at_unseen_position(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "TRAINING_STEPS", 80)
    monkeypatch.setattr(teacher, "BATCH_SIZE", 4)
    train = [create_fire_example(tmp_path, top, left) for top, left in [(4, 4), (40, 8), (24, 24), (44, 44)]]
    val_example = create_fire_example(tmp_path, 8, 40)
    predicted = train_teacher(train, [val_example])(val_example)[..., 0] > 0.5
    expected = val_example.read_masks()["fire"]
    assert (predicted & expected).sum() / (predicted | expected).sum() > 0.8
