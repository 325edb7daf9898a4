import pytest

from firenet_tf import InputError
from tests.data.helpers import FIRE_MASK, load_examples, load_single_example, write_png
from tests.helpers.dataset_layouts import write_file


def create_yolo_example(directory, label_text, config):
    write_png(directory / "train/images/a.png", FIRE_MASK)
    write_file(directory / "train/labels/a.txt", label_text)
    if config:
        write_file(directory / "data.yaml", config)
    return load_single_example(directory)


@pytest.mark.parametrize("label_text", ["1 0.5 0.5 0.2 0.2\r\n\r\n", "1 0.5 0.5 0.2 0.2 0.9"])
def test_yolo_boxes_give_image_level_labels(tmp_path, label_text):
    example = create_yolo_example(tmp_path, label_text, "names: [smoke, fire]")
    assert example.annotation_types == {"fire": "yes", "smoke": "no"}
    assert not example.read_masks()


def test_yolo_reads_splits_from_image_lists(tmp_path):
    for name in ("a", "b"):
        write_png(tmp_path / f"images/{name}.png", FIRE_MASK)
        write_file(tmp_path / f"labels/{name}.txt", "0 0.5 0.5 0.2 0.2")
        write_file(tmp_path / f"list_{name}.txt", f"/other/machine/images/{name}.png\n\nmissing.png\n")
    write_file(tmp_path / "data.yaml", "train: list_b.txt\nval: [list_a.txt]\nnames: [fire]")
    assert [example.split for example in load_examples(tmp_path)] == ["val", "train"]


@pytest.mark.parametrize(
    ("label_text", "config", "message"),
    [
        ("7 .1 .1 .5 .1 .5 .5", "names: [fire]", "line 1: the class 7 is unknown"),
        ("nan .1 .1 .5 .1 .5 .5", "names: [fire]", "line 1: the class nan is unknown"),
        ("0 0,1 0,1 0,5 0,1 0,5 0,5", "names: [fire]", "decimal points"),
        ("0 5 4 15 4 15 10", "names: [fire]", "from 0 to 1"),
        ("0 nan 0 1 1 0 1", "names: [fire]", "from 0 to 1"),
        ("0 .5 .5 .2 .2", "names: [\uff46\uff49\uff52\uff45, smoke]", "rename it to fire"),
        ("0 .5 .5 .2 .2", "names: ['', smoke]", "empty name"),
        ("", "", "D-Fire"),
        ("", "names: [fire", "not YAML"),
        ("", "names: !!python/object/apply:os.getcwd []", "neither fire nor smoke"),
    ],
)
def test_yolo_rejects_invalid_files(tmp_path, label_text, config, message):
    with pytest.raises(InputError, match=message):
        create_yolo_example(tmp_path, label_text, config).read()


@pytest.mark.parametrize(
    ("label_text", "config"),
    [
        pytest.param("0 .2 .5 .5 .1 .8 .5 .5 .9", "", id="oriented_box"),
        pytest.param("0 .2 .5 .5 .1 .8 .5 .5 .9\n0 0 .4 .3 .1 .6 .5 .2 1", "", id="clipped_oriented_box"),
        pytest.param("0 .5 .5 .4 .4 .4 .4 .6 .7", "kpt_shape: [2, 2]", id="pose"),
        pytest.param("0 .5 .5 .4 .4 .4 .4 1 .6 .7 0", "kpt_shape: [2, 3]", id="pose_with_flags"),
        pytest.param("0 .5 .5 .4 .4 .4 .4 2 .6 .7 1", "", id="undeclared_pose"),
        pytest.param("0 .5 .5 .4 .4 17", "", id="track_id"),
    ],
)
def test_yolo_reads_other_tasks_as_boxes(tmp_path, label_text, config):
    assert create_yolo_example(tmp_path, label_text, f"names: [fire]\n{config}").annotation_types == {"fire": "yes"}


def test_yolo_ignores_empty_box(tmp_path):
    example = create_yolo_example(tmp_path, "0 0 0 0 0", "names: [fire]")
    assert example.is_negative
    assert "line 1: the box is empty" in example.warnings[0]


@pytest.mark.parametrize(
    ("directory_template", "config"),
    [
        pytest.param("obj_{}_data", None, id="cvat_darknet"),
        pytest.param("obj_train_data", None, id="one_directory"),
        pytest.param("all", "Train: Train.txt\nValidation: Validation.txt\nTest: Test.txt", id="cvat_ultralytics"),
    ],
)
def test_yolo_reads_cvat_subsets(tmp_path, directory_template, config):
    write_file(tmp_path / "obj.names", "fire")
    if config:
        write_file(tmp_path / "data.yaml", f"{config}\nnames: [fire]")
    for name, subset in zip("abc", ("Train", "Validation", "Test"), strict=True):
        stem = f"{directory_template.format(subset)}/{name}"
        write_png(tmp_path / f"{stem}.png", FIRE_MASK)
        write_file(tmp_path / f"{stem}.txt", "0 .5 .5 .2 .2")
        write_file(tmp_path / f"{subset}.txt", f"data/{stem}.png\n")
    splits = {example.image.stem: example.split for example in load_examples(tmp_path)}
    assert splits == {"a": "train", "b": "val", "c": "test"}


@pytest.mark.parametrize("label_name", ["b%201.txt", "b 1.png.txt"])
def test_yolo_pairs_label_file_with_other_spelling(tmp_path, label_name):
    create_yolo_example(tmp_path, "", "names: [fire]")
    write_png(tmp_path / "train/images/b 1.png", FIRE_MASK)
    write_file(tmp_path / "train/labels" / label_name, "0 .5 .5 .2 .2")
    assert load_examples(tmp_path)[1].annotation_types == {"fire": "yes"}


def test_yolo_rejects_conflicting_class_lists(tmp_path):
    write_file(tmp_path / "train/classes.txt", "fire\nsmoke")
    write_file(tmp_path / "val/classes.txt", "smoke\nfire")
    with pytest.raises(InputError, match="list different classes"):
        create_yolo_example(tmp_path, "0 .5 .5 .2 .2", None)
