import numpy as np
import pytest
from PIL import ExifTags, Image

from firenet_tf import InputError
from tests.data.helpers import FIRE_MASK, SMOKE_MASK, assert_masks_equal, load_examples, load_single_example, write_png
from tests.helpers.dataset_layouts import write_file

ONE_CLASS = "background\nfire"
TWO_CLASSES = "background\nfire\nsmoke"


def create_mask_example(directory, label_map, mask_values):
    """Write a dataset of one image, whose path and its mask's differ in letter case, and return its example."""
    write_png(directory / "images/Valid/A.JPG", FIRE_MASK)
    write_png(directory / "images/Valid/._A.JPG", FIRE_MASK)
    write_png(directory / "masks/valid/a.png", mask_values)
    (directory / "classes.txt").write_bytes(label_map.encode())
    return load_single_example(directory)


def write_palette_mask(directory, palette, indices, **save_options):
    """Replace the mask of `create_mask_example`."""
    mask = Image.fromarray(indices.astype(np.uint8))
    mask.putpalette(palette)
    mask.save(directory / "masks/valid/a.png", **save_options)


def test_mask_directory_follows_label_map(tmp_path):
    label_map = "\ufeffbackground\r\nSmoke \r\ntree\r\nFLAME\r\n\r\n"
    example = create_mask_example(tmp_path, label_map, 3 * FIRE_MASK + SMOKE_MASK)
    assert_masks_equal(example, fire=FIRE_MASK, smoke=SMOKE_MASK)
    assert example.split == "val"


@pytest.mark.parametrize("value", [1, 255])
def test_mask_directory_leaves_unlisted_class_unknown(tmp_path, value):
    assert_masks_equal(create_mask_example(tmp_path, ONE_CLASS, value * FIRE_MASK), fire=FIRE_MASK)


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 0, 0)])
def test_mask_directory_reads_transparency_as_background(tmp_path, color):
    rgba = np.dstack([np.full((20, 30, 3), color), 255 * FIRE_MASK])
    assert_masks_equal(create_mask_example(tmp_path, ONE_CLASS, rgba), fire=FIRE_MASK)


@pytest.mark.parametrize(
    ("label_map", "mask_values", "message"),
    [
        ("fire\nsmoke", FIRE_MASK, "value 0"),
        ("a\nb", FIRE_MASK, "neither fire nor smoke"),
        ("sky\nfire\nsmoke", 9 * FIRE_MASK, "unknown value 9"),
        (TWO_CLASSES, 255 * FIRE_MASK, "only 0 and 255"),
        (TWO_CLASSES, FIRE_MASK[..., None] * [200, 0, 0], "colour 200,0,0"),
        ("fire 255,0,0\nsmoke #0000ff", FIRE_MASK[..., None] * [200, 0, 0], "unknown colour 200,0,0"),
        ("background\nfire\nsmok", FIRE_MASK, "unknown class 'smok'"),
    ],
)
def test_mask_directory_rejects_ambiguous_labels(tmp_path, label_map, mask_values, message):
    with pytest.raises(InputError, match=message):
        create_mask_example(tmp_path, label_map, mask_values).read()


def test_mask_directory_rejects_missing_mask(tmp_path):
    create_mask_example(tmp_path, ONE_CLASS, FIRE_MASK)
    (tmp_path / "masks/valid/a.png").unlink()
    with pytest.raises(InputError, match="has none"):
        load_single_example(tmp_path).read()


@pytest.mark.parametrize("label_map", [ONE_CLASS, TWO_CLASSES])
def test_mask_directory_ignores_255_beside_class_values(tmp_path, label_map):
    _, masks = create_mask_example(tmp_path, label_map, FIRE_MASK + 255 * SMOKE_MASK).read()
    assert np.array_equal(masks["fire"], FIRE_MASK)
    assert np.array_equal(masks.ignore_mask, SMOKE_MASK)


def test_mask_directory_infers_ignore_index_from_other_masks(tmp_path):
    create_mask_example(tmp_path, ONE_CLASS, FIRE_MASK + 255 * SMOKE_MASK)
    write_png(tmp_path / "images/Valid/b.png", FIRE_MASK)
    write_png(tmp_path / "masks/valid/b.png", 255 * SMOKE_MASK)
    _, masks = load_examples(tmp_path)[1].read()
    assert not masks["fire"].any()
    assert np.array_equal(masks.ignore_mask, SMOKE_MASK)


def test_size_mismatch_error_names_exif_orientation(tmp_path):
    example = create_mask_example(tmp_path, ONE_CLASS, FIRE_MASK)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(FIRE_MASK).convert("RGB").save(example.image, "JPEG", exif=exif)
    with pytest.raises(InputError, match="EXIF orientation is 6"):
        example.read()


@pytest.mark.parametrize(
    ("palette", "indices", "save_options", "expected"),
    [
        pytest.param([255, 255, 255, 0, 0, 0], ~FIRE_MASK, {}, FIRE_MASK, id="white_first"),
        pytest.param([255, 0, 0, 0, 0, 0], ~FIRE_MASK, {}, FIRE_MASK, id="red_first"),
        pytest.param([255, 255, 255, 0, 0, 0], 0 * FIRE_MASK, {}, np.ones_like(FIRE_MASK), id="all_white"),
        pytest.param([255, 0, 0, 9, 9, 9], ~FIRE_MASK, {"transparency": 1}, FIRE_MASK, id="transparent_second"),
        pytest.param([255, 255, 255, 0, 0, 0], FIRE_MASK, {"transparency": 0}, FIRE_MASK, id="transparent_first"),
        pytest.param([120, 120, 120, 6, 230, 230], FIRE_MASK, {}, FIRE_MASK, id="gray_background"),
        pytest.param([120, 120, 120, 6, 230, 230], 0 * FIRE_MASK, {}, np.zeros_like(FIRE_MASK), id="all_background"),
    ],
)
def test_mask_directory_finds_background_of_palette(tmp_path, palette, indices, save_options, expected):
    example = create_mask_example(tmp_path, ONE_CLASS, FIRE_MASK)
    write_palette_mask(tmp_path, palette, indices, **save_options)
    assert_masks_equal(example, fire=expected)


def test_mask_directory_reads_gray_levels_of_optimized_palette(tmp_path):
    example = create_mask_example(tmp_path, TWO_CLASSES, FIRE_MASK)
    write_palette_mask(tmp_path, [0, 0, 0, 2, 2, 2, 1, 1, 1], 2 * FIRE_MASK + SMOKE_MASK)
    assert_masks_equal(example, fire=FIRE_MASK, smoke=SMOKE_MASK)


@pytest.mark.parametrize("has_split_lists", [False, True])
def test_mask_directory_reads_mmsegmentation_layout(tmp_path, has_split_lists):
    write_file(tmp_path / "classes.txt", ONE_CLASS)
    for name, split in ("a", "train"), ("b", "val"):
        subdirectory = "" if has_split_lists else split
        write_png(tmp_path / "img_dir" / subdirectory / f"{name}.png", FIRE_MASK)
        write_png(tmp_path / "ann_dir" / subdirectory / f"{name}.png", FIRE_MASK)
        if has_split_lists:
            write_file(tmp_path / f"splits/{split}.txt", name)
    examples = load_examples(tmp_path)
    assert [example.split for example in examples] == ["train", "val"]
    assert_masks_equal(examples[1], fire=FIRE_MASK)
