import numpy as np
import pytest
from PIL import Image

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE
from firenet_tf.data.cache import cache_resized_examples
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.data.sampler import CropSampler


@pytest.fixture
def large_example(tmp_path):
    """A 3000×2000 image that is white where its fire mask is, and whose top rows are ignored."""
    masks = Masks(fire=np.zeros((2000, 3000), bool))
    masks["fire"][1500:1560, 2400:2500] = True
    masks.ignore_mask = np.zeros((2000, 3000), bool)
    masks.ignore_mask[:300] = True
    Image.fromarray(masks["fire"]).convert("RGB").save(tmp_path / "large.jpg")
    return Example(tmp_path / "large.jpg", "all", "train", {"fire": "mask"}, lambda: masks)


def test_cached_views_align_masks_with_images(large_example):
    (views,) = cache_resized_examples([large_example], 256, with_tiles=True, with_instances=False)
    assert views.full_image.image.parent != large_example.image.parent
    fire_areas = []
    for view in (views.full_image, *views.tiles):
        image, masks = view.read()
        mismatch_count = ((image[..., 0] > 127) != masks["fire"]).sum()
        assert mismatch_count <= 0.1 * masks["fire"].sum()
        fire_areas.append(masks["fire"].sum())
    full_image_area, *tile_areas = fire_areas
    assert 0 < 10 * full_image_area < max(tile_areas)


def test_cache_serves_sampler_without_original_file(large_example):
    cache_resized_examples([large_example], 256, with_tiles=True, with_instances=False)
    large_example.image.unlink()
    sampler = CropSampler([large_example], 256, AugmentationConfig(copy_paste=0), seed=0)
    assert any((sampler.sample(index, 256).get_target("fire") == IGNORE_VALUE).any() for index in range(10))
