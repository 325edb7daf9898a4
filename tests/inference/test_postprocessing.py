import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask
from scipy import ndimage

from firenet_tf import Detections, Region
from firenet_tf.inference.cascade import build_region
from firenet_tf.inference.postprocessing import Candidate, find_components
from firenet_tf.metadata import Thresholds

MASK_SHAPES = st.tuples(st.integers(1, 9), st.integers(1, 9))


def extract_regions(probability_map, label, thresholds, width, height):
    for component in find_components(probability_map, thresholds.outline, thresholds.report):
        candidate = Candidate(label, component, probability_map.shape[::-1], (width, height))
        yield build_region(candidate, None, thresholds.outline, candidate.peak)


@given(arrays(bool, MASK_SHAPES), st.lists(st.integers(0, 2), min_size=4, max_size=4))
def test_encode_rle_matches_pycocotools(box_mask, margins):
    top, bottom, left, right = margins
    image_mask = np.pad(box_mask, ((top, bottom), (left, right)))
    region = Region("fire", 1.0, (left, top, *box_mask.shape[::-1]), box_mask)
    expected = coco_mask.encode(np.asfortranarray(image_mask, np.uint8))
    assert region.encode_rle(*image_mask.shape) == {"size": expected["size"], "counts": expected["counts"].decode()}


@given(arrays(np.uint8, (12, 10)), st.integers(40, 200), st.integers(40, 200))
def test_regions_match_thresholded_upsampled_map(probability_map, width, height):
    regions = tuple(extract_regions(probability_map, "fire", Thresholds(outline=0.5, report=0.5), width, height))
    mask = Detections(width, height, regions).mask("fire")
    zoom = height / 12, width / 10
    expected_map = ndimage.zoom(probability_map.astype(float), zoom, order=1, grid_mode=True, mode="nearest")
    assert mask[expected_map > 136].all()
    assert mask[expected_map < 120].sum() <= sum(region.area_px == 1 for region in regions)
    for region in regions:
        assert cv2.boundingRect(region.pixels.astype(np.uint8)) == (0, 0, *region.box[2:])


def test_find_components_applies_hysteresis_threshold():
    probability_map = np.zeros((16, 16), np.uint8)
    probability_map[2:6, 2:6] = 160
    probability_map[10:14, 10:14] = 160
    probability_map[3, 3] = 224
    (region,) = extract_regions(probability_map, "smoke", Thresholds(outline=0.5, report=0.8), 16, 16)
    assert (region.label, region.box, region.area_px, region.score) == ("smoke", (2, 2, 4, 4), 16, 0.875)


def test_build_region_keeps_subpixel_component():
    probability_map = np.zeros((128, 128), np.uint8)
    probability_map[70, 10] = 255
    (region,) = extract_regions(probability_map, "fire", Thresholds(), 8, 8)
    assert region.box == (0, 4, 1, 1)


def test_detections_mask_rejects_unknown_label():
    with pytest.raises(ValueError, match="flames"):
        Detections(4, 4).mask("flames")
