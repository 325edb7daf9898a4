"""Distillation needs PyTorch, from the teacher extra."""

import random
from itertools import count

import pytest

torch = pytest.importorskip("torch")

from experiments.distillation import replay  # noqa: E402
from experiments.distillation.targets import DistillationBatch  # noqa: E402


def generate_batches(batch_size):
    """Yield images whose left half is bright. The left half of each label and logit map holds the sample's index."""
    for first_index in count(1, batch_size):
        batch = DistillationBatch(*(torch.zeros(batch_size, *shape) for shape in ((3, 32, 32), (6, 16, 16), (2, 8, 8))))
        indices = torch.arange(first_index, first_index + batch_size).view(-1, 1, 1, 1)
        batch.images[..., :16] = 200
        batch.labels[..., :8] = indices
        batch.logits[..., :4] = indices
        yield batch


def get_sample_indices(batch):
    return batch.logits.amax((1, 2, 3)).tolist()


def test_replay_buffer_prefers_samples_with_large_errors():
    random.seed(0)
    buffer = replay.ReplayBuffer(generate_batches(40))
    buffer.sample_batch()
    buffer.update_priorities(torch.tensor([1.0] * 10 + [0.0] * 30))
    indices = get_sample_indices(buffer.sample_batch())
    assert indices[:40] == list(range(41, 81))
    assert sum(index <= 10 for index in indices[40:]) >= 34


def test_replayed_samples_are_flipped_with_their_targets():
    random.seed(0)
    buffer = replay.ReplayBuffer(generate_batches(20))
    buffer.sample_batch()
    buffer.update_priorities(torch.ones(20))
    batch = buffer.sample_batch()
    is_flipped = (batch.images[:, 0, 0, -1] > 100).tolist()
    assert set(is_flipped) == {False, True}
    assert (batch.labels[:, 0, 0, -1] > 0).tolist() == is_flipped
    assert (batch.logits[:, 0, 0, -1] > 0).tolist() == is_flipped


def test_only_replayed_images_are_compressed(monkeypatch):
    monkeypatch.setattr(replay, "apply_video_compression", lambda pixels, rng: 255 - pixels)
    random.seed(0)
    buffer = replay.ReplayBuffer(generate_batches(100))
    buffer.sample_batch()
    buffer.update_priorities(torch.ones(100))
    is_compressed = buffer.sample_batch().images.amax((1, 2, 3)) == 255
    assert not is_compressed[:100].any()
    assert is_compressed[100:].float().mean() == pytest.approx(replay.COMPRESSED_FRACTION, abs=0.15)


def test_compute_peak_errors_ignores_pixels_with_no_weight():
    labels = torch.zeros(2, 6, 8, 8)
    labels[0, 2:4] = 1
    assert replay.compute_peak_errors(torch.zeros(2, 2, 4, 4), labels).tolist() == [0.5, 0]
