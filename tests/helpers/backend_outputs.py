"""Computations whose results must not depend on Keras's backend. As a script, it writes them to a directory."""

import sys
from pathlib import Path
from unittest.mock import patch

import keras
import numpy as np

from firenet_tf.config.models import EncoderConfig
from firenet_tf.losses import SegmentationLoss
from firenet_tf.losses.mask_rcnn import compute_mask_rcnn_loss
from firenet_tf.metrics import Dice
from firenet_tf.models import SyncNorm, VaeGan, load_preset
from firenet_tf.models.backbones.blocks import apply_conv_bn_act
from firenet_tf.models.layers import Halve
from firenet_tf.models.mask_rcnn.head import InstanceHead
from tests.helpers.stubs import generate_flame_image

OUTPUTS_FILE = "outputs.npz"
MODEL_FILE = "trained.keras"


def randomize_weights(model, rng):
    """Replace the initial weights, since each backend's initializers generate different values."""
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.2, weight.shape))


def run_compiled(function, *arrays):
    """Return `function(*arrays)`. JAX's eager mode would compile each op separately."""
    if keras.backend.backend() == "jax":
        import jax

        function = jax.jit(function)
    return keras.ops.convert_to_numpy(function(*map(keras.ops.convert_to_tensor, arrays)))


def predict_with_presets():
    images = np.float32(generate_flame_image()[0][None, ::4, ::5])
    # Loading overwrites the initial weights, and JAX would compile a random generator for each kernel shape.
    with patch.object(keras.initializers.GlorotUniform, "__call__", lambda _, shape, dtype: np.zeros(shape, dtype)):
        return {name: load_preset(name).predict_on_batch(images) for name in ("seg_512", "cls_250")}


def train_segmenter_layers(rng, directory):
    """Take one step with each custom layer that trains, under a backbone's dotted names, and save the model."""
    images = keras.Input((None, None, 3))
    features = apply_conv_bn_act(Halve()(images), EncoderConfig(), "blocks.0.0.conv", 4, kernel_size=3, strides=2)
    model = keras.Model(images, keras.layers.Conv2D(2, 1, activation="sigmoid")(SyncNorm()(features)))
    randomize_weights(model, rng)
    model.compile(keras.optimizers.SGD(0.1), SegmentationLoss(strays=0.1), metrics=[Dice()])
    masks = np.zeros((2, 64, 64, 2), np.float32)
    masks[:, 4:18, 6:20] = 1
    masks[1, ..., 1] = -1
    logs = model.train_on_batch(rng.uniform(0, 1, (2, 64, 64, 3)).astype(np.float32), masks)
    model.save(directory / MODEL_FILE)
    return {"logs": np.array(logs), "weights": np.concatenate([weight.ravel() for weight in model.get_weights()])}


def run_instance_head(rng):
    """With fewer anchors than `ANCHORS_PER_IMAGE` and few foreground ROIs, the loss samples all of them."""
    head = InstanceHead(width=4, anchor_px=8, proposals=16, stride=8)
    level = rng.normal(size=(1, 4, 4, 3)).astype(np.float32)
    head.build([level.shape])
    randomize_weights(head, rng)
    target = np.zeros((1, 8, 8, 4), np.float32)
    target[0, 2:5, 1:4, ::2] = 1

    def compute_loss(level, target):
        with keras.StatelessScope():  # Under `jax.jit`, the seed generator's state cannot be assigned.
            return compute_mask_rcnn_loss(head, [level], target, 32)

    rows = run_compiled(lambda level: head([level], keras.ops.zeros((1, 32, 32, 3))), level)
    # Suppressed rows all have score 0, so their order is unspecified.
    return {"instances": rows[rows[..., 1] > 0], "instance_loss": run_compiled(compute_loss, level, target)}


def train_vae_gan(rng):
    model = VaeGan({"latent": 2, "width": 4})
    model._sample_normal_like = lambda tensor: keras.ops.full_like(tensor, 0.5)  # Each backend has its own generator.
    vectors = rng.uniform(-1, 1, (8, 3)).astype(np.float32)
    model.build(vectors.shape)
    randomize_weights(model, rng)
    model.compile(keras.optimizers.SGD(0.5))
    history = model.fit(vectors, np.float32([0, 1, 1, -1] * 2), batch_size=4, shuffle=False, verbose=0).history
    return {
        "vae_gan_logs": np.array([history[name] for name in sorted(history)]),
        "vae_gan_weights": np.concatenate([weight.ravel() for weight in model.get_weights()]),
    }


def compute_outputs(directory):
    """Return arrays by name, and write `MODEL_FILE` to `directory`."""
    rng = np.random.default_rng(0)
    return predict_with_presets() | train_segmenter_layers(rng, directory) | run_instance_head(rng) | train_vae_gan(rng)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    np.savez(output_directory / OUTPUTS_FILE, backend=keras.backend.backend(), **compute_outputs(output_directory))
