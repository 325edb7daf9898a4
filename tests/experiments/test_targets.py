"""Distillation needs PyTorch, from the teacher extra."""

import pytest

torch = pytest.importorskip("torch")

from experiments.distillation.targets import label_images, raise_box_peaks  # noqa: E402


def test_label_images_blends_original_output_with_known_labels():
    labels = torch.zeros(1, 6, 8, 8)
    labels[:, 2] = 1  # The image has no fire, and a smoke box covers its upper half.
    labels[:, 5, :4] = 1
    batch = label_images(lambda images: torch.zeros(1, 2, 4, 4), torch.zeros(1, 3, 16, 16), labels, 0.6)
    box_probability = 0.92414  # sigmoid(2.5)
    expected = [0.2, (0.5 + box_probability) / 2, 1, (1 + box_probability) / 2, 0, 0]
    assert batch.labels.mean((0, 2, 3)).tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("peak", "expected_shift"), [(4.0, 0.0), (1.5, 1.0), (-6.0, 2.5)])
def test_raise_box_peaks_shifts_only_weak_boxes(peak, expected_shift):
    logits = torch.tensor([[[[peak, -7.0, 9.0]]]])
    shifts = raise_box_peaks(logits, torch.tensor([[[[1.0, 1.0, 0.0]]]])) - logits
    assert shifts.flatten().tolist() == [expected_shift, expected_shift, 0]
