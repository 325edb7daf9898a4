from dataclasses import replace

import numpy as np
import pytest

from firenet_tf import Detector
from firenet_tf.evaluation.coco_ap import evaluate_average_precision
from tests.helpers.stubs import StubRunner


def test_average_precision_counts_connected_components_as_instances(two_flame_example):
    metrics = evaluate_average_precision(Detector(StubRunner()), [two_flame_example])
    assert metrics["AP large"] == pytest.approx(1)
    assert metrics["AP small"] == 0
    assert metrics["AP medium"] is None
    # Precision is 1 up to a recall of 0.5, which covers 51 of COCO's 101 recall points.
    assert metrics["AP50"] == pytest.approx(51 / 101)


def test_average_precision_is_undefined_for_unannotated_class(two_flame_example):
    metrics = evaluate_average_precision(Detector(StubRunner()), [two_flame_example])
    assert metrics["smoke"]["AP"] is None


def test_average_precision_prefers_instance_annotations(two_flame_example):
    single_instance_ids = two_flame_example.read_masks()["fire"].astype(np.uint16)
    example = replace(two_flame_example, read_instances=lambda: {"fire": single_instance_ids})
    metrics = evaluate_average_precision(Detector(StubRunner()), [example])
    assert metrics["AP50"] == pytest.approx(1)
    assert metrics["instances"] == "drawn"
