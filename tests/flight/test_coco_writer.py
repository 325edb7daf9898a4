import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

from firenet_tf import Region
from firenet_tf.flight.writers.coco import extract_polygons


@given(arrays(bool, (5, 6), fill=st.nothing()).filter(np.any))
def test_extract_polygons_round_trips_a_mask_with_holes(coarse_mask):
    expected = coarse_mask.repeat(6, 0).repeat(6, 1)
    polygons = extract_polygons(Region("fire", 1, (3, 2, 36, 30), expected), tolerance_px=0)
    actual = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, 40, 50)))
    assert actual.sum() == actual[2:32, 3:39].sum()
    assert (actual[2:32, 3:39] != expected).sum() <= 0.02 * expected.sum()
