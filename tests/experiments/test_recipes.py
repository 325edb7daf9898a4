"""Runs the CPU recipes from an archive to weights. They need PyTorch and pytorch-optimizer, from the teacher extra."""

import sys

import numpy as np
import pytest
from PIL import Image

from experiments.distill import build_stages
from experiments.distillation.packing import pack_examples
from experiments.distillation.records import ARCHIVE_FILE, FIRST_STAGE_FILE, OUTPUT_DIRECTORY, SECOND_STAGE_FILE
from firenet_tf.data.dataset import NEGATIVE, Example, Masks
from firenet_tf.export.channel_removal import remove_unused_channels
from firenet_tf.presets import KERAS_FILE, resolve_model_path

torch = pytest.importorskip("torch")
pytest.importorskip("pytorch_optimizer")

from experiments.distillation import compression, prune_first_stage, train_second_stage  # noqa: E402
from experiments.distillation.keras_weights import dump_model, load_weights  # noqa: E402


@pytest.mark.parametrize(
    ("recipe", "stage_index", "file_name", "options"),
    [
        (prune_first_stage, 0, FIRST_STAGE_FILE, []),
        (train_second_stage, 1, SECOND_STAGE_FILE, ["--mining-batches", "1", "--pruning-seconds", "0.1"]),
    ],
)
def test_recipe_writes_pruned_weights(tmp_path, monkeypatch, fire_image, recipe, stage_index, file_name, options):
    Image.fromarray(fire_image).save(tmp_path / "fire.png")
    Image.fromarray(fire_image[..., ::-1]).save(tmp_path / "clear.png")
    examples = [
        Example(tmp_path / "fire.png", "khan", "train", {"fire": "mask"}, lambda: Masks(fire=fire_image[..., 0] > 200)),
        Example(tmp_path / "clear.png", "fog", "train", NEGATIVE),
    ]
    pack_examples(examples, tmp_path / ARCHIVE_FILE)
    model = build_stages(resolve_model_path("seg_512", KERAS_FILE))[stage_index]
    dump_model(model, tmp_path / file_name)
    monkeypatch.setattr(compression, "CALIBRATION_BATCH_COUNT", 2)
    monkeypatch.setattr(compression, "BATCH_NORM_BATCH_COUNT", 1)
    for name in "set_flush_denormal", "set_num_threads":  # They would persist into other tests.
        monkeypatch.setattr(torch, name, lambda value: None)
    monkeypatch.setattr(sys, "argv", ["recipe", str(tmp_path), "--seconds", "0.1", *options])

    recipe.main()

    load_weights(model, tmp_path / OUTPUT_DIRECTORY / file_name)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
    pruned_layer = remove_unused_channels(model).get_layer("blocks.4.0.conv_pw")
    assert 0 < pruned_layer.filters <= compression.KEPT_CHANNEL_COUNTS["blocks.4.?.conv_pw"]
