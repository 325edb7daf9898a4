"""Stubs, generated inputs and CLI helpers that several tests share."""

import cv2
import numpy as np
from typer.testing import CliRunner

from firenet_tf.cli.main import app
from firenet_tf.data.synthetic import generate_scene
from firenet_tf.metadata import ModelMetadata

TINY_OVERRIDES = {
    "model.encoder.blocks": "[1,1,1,1,1,1]",
    "model.encoder.bn_folded_stages": 0,
    "model.nested_decoder": "false",
    "frozen_stages": 0,
    "input_px": 128,
    "crop_px": 128,
    "batch_size": 4,
    "validations": 2,
    "schedule.warmup_steps": 2,
    "bfloat16": "false",
}
"""Overrides that make `seg_512` fast to train."""


def build_tiny_overrides(**overrides):
    """Return `TINY_OVERRIDES`, updated with `overrides`, as KEY=VALUE strings."""
    return [f"{key}={value}" for key, value in (TINY_OVERRIDES | overrides).items()]


def run_cli(*arguments):
    """Run `firenet` in this process and return the result. An unexpected exception propagates."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def generate_flame_image():
    """Return a generated image with a flame and a plume, and its class map."""
    return generate_scene(np.random.default_rng(3), with_fire=True)


class StubRunner:
    """A model runner whose fire probability is the red channel, and whose smoke probability is the blue channel."""

    metadata = ModelMetadata(name="stub", input_px=512)

    def __call__(self, image):
        assert image.shape == (512, 512, 3)
        return cv2.resize(image, (128, 128), interpolation=cv2.INTER_AREA)[..., ::2] / 256
