"""Selects and loads the initial weights of a run, and derives the metadata that it inherits from them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import keras
import numpy as np

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.data.dataset import Dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.errors import InputError
from firenet_tf.imaging.resize import resize_image
from firenet_tf.metadata import INHERITED_LICENSE, RESEARCH_ONLY_LICENSE, ModelMetadata
from firenet_tf.models.backbones import timm_weights
from firenet_tf.models.backbones.blocks import get_stage_index
from firenet_tf.models.backbones.weight_transfer import transfer_weights
from firenet_tf.models.loading import load_keras_model
from firenet_tf.presets import DEFAULT_SEGMENTER, KERAS_FILE, resolve_model_path

CALIBRATION_IMAGE_COUNT = 192
CALIBRATION_IMAGE_PX = 192
TASK_HEAD_LAYERS = frozenset({"extractor", "instances"})
"""The layers that identify a classifier and an instance model. A semantic segmenter has neither."""

type WeightShapes = dict[str, list[tuple[int, ...]]]
"""The shapes of each layer's weights, by layer name."""


def load_initial_weights(model: keras.Model, experiment: ExperimentConfig, sampler: CropSampler) -> None:
    """Load the weights that `experiment.start_from` names into `model`.

    A model for another task supplies the layers that both models have. `sampler` supplies the calibration images for
    transferring ImageNet weights to a modified encoder.
    """
    if experiment.start_from == "imagenet":
        _load_imagenet_weights(model, experiment, sampler)
    elif experiment.start_from != "scratch":
        _load_model_weights(model, experiment.start_from)


def resolve_initial_weights(model: keras.Model, dataset: Dataset, preset: str) -> str:
    """Return the value that replaces `start_from="auto"`.

    This is `preset` if its shapes match `model`, except on the public corpus, on which it was trained.
    """
    shapes = _get_weight_shapes(model)
    if not dataset.is_public and _shapes_match(shapes, _load_preset_shapes(preset), _is_transferable_layer):
        return preset
    if _get_task_heads(shapes) and _shapes_match(shapes, _load_preset_shapes(DEFAULT_SEGMENTER), _is_encoder_layer):
        return DEFAULT_SEGMENTER
    return "scratch" if dataset.is_generated else "imagenet"  # A run on the generated sample must work offline.


def is_fine_tuning(start_from: str) -> bool:
    """Return whether the resolved `start_from` names a trained FireNet model."""
    return start_from not in ("imagenet", "scratch")


def resolve_license(experiment: ExperimentConfig, dataset: Dataset) -> str:
    """Return the license of the trained weights, which inherits the restrictions of the data and the initial weights.

    Pseudo-labels are assumed to come from a bundled model, so they restrict the weights to research.
    """
    if dataset.is_public or experiment.augment.model_labels:
        return RESEARCH_ONLY_LICENSE
    if metadata := _read_initial_metadata(experiment.start_from):
        return metadata.licence
    if experiment.start_from == "scratch":
        return "That of its training data."
    return INHERITED_LICENSE


def read_second_stage(start_from: str) -> bytes | None:
    """Return the second stage of the initial model, if any. Export keeps it in use only if it helps on `val`."""
    metadata = _read_initial_metadata(start_from)
    return metadata.second_stage if metadata else None


def _read_initial_metadata(start_from: str) -> ModelMetadata | None:
    if is_fine_tuning(start_from):
        with suppress(InputError):  # A file saved by Keras alone has no FireNet metadata.
            return ModelMetadata.read_from(resolve_model_path(start_from, KERAS_FILE))
    return None


def _load_imagenet_weights(model: keras.Model, experiment: ExperimentConfig, sampler: CropSampler) -> None:
    encoder = experiment.model.encoder
    pretrained = timm_weights.build_pretrained_encoder(encoder.name, timm_weights.download_state_dict(encoder.name))
    is_unmodified = (
        encoder.squeeze_excite and not encoder.relu_stages and encoder.bn_folded_stages >= len(encoder.depths)
    )
    if is_unmodified:
        for name in filter(_is_encoder_layer, _get_weight_shapes(model)):
            model.get_layer(name).set_weights(pretrained.get_layer(name).get_weights())
        return
    crop_px = experiment.get_crop_size(0)
    crops = (sampler.sample(index, crop_px).image for index in range(CALIBRATION_IMAGE_COUNT))
    images = np.stack([resize_image(crop, CALIBRATION_IMAGE_PX, CALIBRATION_IMAGE_PX) for crop in crops])
    transfer_weights(pretrained, model, images)


def _load_model_weights(model: keras.Model, start_from: str) -> None:
    source = load_keras_model(resolve_model_path(start_from, KERAS_FILE))
    source_shapes = _get_weight_shapes(source)
    target_shapes = _get_weight_shapes(model)
    is_same_task = _get_task_heads(source_shapes) == _get_task_heads(target_shapes)
    if not _shapes_match(target_shapes, source_shapes, _is_transferable_layer if is_same_task else _is_encoder_layer):
        raise InputError(
            f"the architecture of start_from={start_from} differs from this experiment's; use --set start_from=imagenet"
        )
    for name in filter(_is_transferable_layer, target_shapes):
        if target_shapes[name] == source_shapes.get(name):
            model.get_layer(name).set_weights(source.get_layer(name).get_weights())


def _get_task_heads(shapes: WeightShapes) -> set[str]:
    return shapes.keys() & TASK_HEAD_LAYERS


def _is_encoder_layer(name: str) -> bool:
    return get_stage_index(name) is not None


def _is_transferable_layer(name: str) -> bool:
    """Exclude the VAE-GAN, which is always trained from scratch because a search selects its dimensions."""
    return name != "vae_gan"


def _shapes_match(first: WeightShapes, second: WeightShapes, is_compared: Callable[[str], bool]) -> bool:
    return all(first.get(name) == second.get(name) for name in filter(is_compared, first | second))


def _get_weight_shapes(model: keras.Model) -> WeightShapes:
    return {layer.name: [tuple(weight.shape) for weight in layer.weights] for layer in model.layers if layer.weights}


@cache
def _load_preset_shapes(preset: str) -> WeightShapes:
    return _get_weight_shapes(load_keras_model(resolve_model_path(None, KERAS_FILE, default=preset)))
