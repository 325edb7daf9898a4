import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firenet_tf.data.formats.rle import decode_rle_counts
from tests.helpers.dataset_layouts import encode_rle


@given(st.lists(st.booleans(), min_size=600, max_size=600))
def test_decode_rle_counts_inverts_pycocotools(pixels):
    mask = np.reshape(pixels, (20, 30), order="F")
    counts = decode_rle_counts(encode_rle(mask)["counts"])
    is_foreground_run = np.arange(len(counts)) % 2 == 1
    assert np.repeat(is_foreground_run, counts).tolist() == pixels
