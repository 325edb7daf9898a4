"""Structured channel pruning of the three most expensive convolutions of `seg_512`.

python experiments/prune.py runs/base --data public --out runs/pruned.keras

It zeroes the channels that are best predicted from the rest, and refits the next convolution by least squares. The ReLU
of a zeroed channel passes no gradient, so fine-tuning keeps it at zero, and export removes it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import keras
import numpy as np
import typer

from experiments.distillation.channel_selection import Sensitivity, select_channels
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.splits import subsample
from firenet_tf.errors import InputError
from firenet_tf.export.exporter import load_resized_images
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models.loading import load_keras_model
from firenet_tf.presets import KERAS_FILE, resolve_model_path
from firenet_tf.utils.typing import FloatArray, ImageArray

KEPT_CHANNEL_COUNTS = {
    ("conv_stem", "blocks.0.0.conv"): 16,
    ("blocks.1.1.conv_exp", "blocks.1.1.conv_pwl"): 64,
    ("blocks.2.1.conv_exp", "blocks.2.1.conv_pwl"): 128,
}
"""By the names of the pruned convolution and its consumer. XNNPACK processes 16 channels at a time."""
EQUALIZED_LAYERS = [
    (f"{block}.conv_exp", f"{block}.conv_pwl") for block in ("blocks.1.0", "blocks.1.1", "blocks.2.0", "blocks.2.1")
]
"""These blocks have no batch normalization, so they train only if their two kernels have similar scales."""
CALIBRATION_IMAGE_COUNT = 200
SAMPLES_PER_IMAGE = 1000


def prune_channels(producer: keras.Layer, consumer: keras.Layer, activations: FloatArray, count: int) -> float:
    """Zero all but `count` output channels of the convolution `producer`, and refit the convolution `consumer`.

    `activations` (N, C) are samples of the input of `consumer`. Return the lost fraction of its output variance.
    """
    kernel, bias = consumer.get_weights()
    channel_count = activations.shape[1]
    mean = activations.mean(0)
    covariance = np.cov(activations.T)
    weights = np.moveaxis(kernel, 2, 0).reshape(channel_count, -1)
    kept, lost_fraction = select_channels([Sensitivity(covariance, weights @ weights.T)], count)

    regression = np.zeros_like(covariance)  # Predicts every channel from the kept ones.
    regression[kept] = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept])
    intercept = mean - mean @ regression
    consumer.set_weights([regression @ kernel, bias + intercept @ kernel.sum((0, 1))])
    is_kept = np.isin(range(channel_count), kept)
    producer.set_weights([weight * is_kept for weight in producer.get_weights()])
    return lost_fraction


def equalize_layers(producer: keras.Layer, consumer: keras.Layer) -> None:
    """Cross-layer equalization: rescale two convolutions around a ReLU so that one learning rate suits both kernels."""
    producer_kernel, producer_bias = producer.get_weights()
    consumer_kernel, consumer_bias = consumer.get_weights()
    gain = np.sqrt(consumer_kernel.std() / producer_kernel.std())
    producer.set_weights([producer_kernel * gain, producer_bias * gain])
    consumer.set_weights([consumer_kernel / gain, consumer_bias])


def sample_activations(
    model: keras.Model, layer: keras.Layer, images: Sequence[ImageArray], rng: np.random.Generator
) -> FloatArray:
    """Return the input (N, C) of `layer` at `SAMPLES_PER_IMAGE` random positions in each of `images`."""
    feature_model = keras.Model(model.input, layer.input)
    samples = []
    for image in images:
        feature_map = feature_model.predict_on_batch(image[None].astype(np.float32))
        samples.append(rng.choice(feature_map.reshape(-1, feature_map.shape[-1]), SAMPLES_PER_IMAGE))
    return np.concatenate(samples)


def main(
    run: Annotated[Path, typer.Argument(help="A run directory or a .keras file.")],
    data: options.Data,
    output_path: Annotated[Path, typer.Option("--out", help="A new .keras file.")],
    corpus: options.Corpus = None,
) -> None:
    """Prune channels of a segmenter's first encoder stages. Fine-tune the result to recover its accuracy."""
    if output_path.exists() or output_path.suffix != ".keras":
        raise InputError(f"--out takes a new .keras file, not {output_path}")
    model_path = resolve_model_path(run, KERAS_FILE)
    model = load_keras_model(model_path)
    metadata = ModelMetadata.read_from(model_path)
    biased_layers = {layer.name for layer in model.layers if getattr(layer, "use_bias", False)}
    if not all(biased_layers.issuperset(names) for names in [*KEPT_CHANNEL_COUNTS, *EQUALIZED_LAYERS]):
        raise InputError(f"{model_path} does not have the first three encoder stages of seg_512, which pruning needs")
    with open_dataset(data, corpus) as dataset:
        images = load_resized_images(metadata.input_px, subsample(dataset.get_split("train"), CALIBRATION_IMAGE_COUNT))
    if not images:
        raise InputError(f"{dataset.description} has no train split to calibrate on")

    rng = np.random.default_rng(0)
    for names, count in KEPT_CHANNEL_COUNTS.items():
        producer, consumer = map(model.get_layer, names)
        activations = sample_activations(model, consumer, images, rng)
        lost_fraction = prune_channels(producer, consumer, activations, count)
        print(f"{producer.name} keeps {count} of {activations.shape[1]} channels; {lost_fraction:.1%} of variance lost")
    for names in EQUALIZED_LAYERS:
        equalize_layers(*map(model.get_layer, names))
    model.save(output_path)
    metadata.append_to(output_path)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
