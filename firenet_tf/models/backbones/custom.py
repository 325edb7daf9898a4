"""Adapts a user's Keras model, such as a KerasHub backbone, to the segmenter's feature pyramid."""

import math
from typing import Any, Self

import keras
from keras import KerasTensor

from firenet_tf.errors import InputError
from firenet_tf.models.layers import ResizeToStride

PYRAMID_STRIDES = (4, 8, 16, 32)
PROBE_SIZE_PX = 256


@keras.saving.register_keras_serializable("firenet")
class PyramidOutputs(keras.Layer):
    """Outputs the `pyramid_outputs` of a KerasHub `backbone` as a list, and shares its weights.

    It is saved as the backbone's constructor arguments, because KerasHub's inner layers cannot all be deserialized.
    """

    def __init__(self, backbone: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.pyramid_model = _build_pyramid_model(backbone)
        self.built = True

    def call(self, images: KerasTensor, training: bool | None = None) -> list[KerasTensor]:
        return self.pyramid_model(images, training=training)

    def compute_output_spec(self, images: KerasTensor, training: bool | None = None) -> list[KerasTensor]:
        return self.pyramid_model.compute_output_spec(images)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"backbone": keras.saving.serialize_keras_object(self.backbone)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"backbone": keras.saving.deserialize_keras_object(config["backbone"])})


def apply_custom_backbone(images: KerasTensor, backbone: keras.Model) -> list[KerasTensor]:
    """Apply `backbone` to `images` (N, H, W, 3) in [0, 255]. Return its feature maps at `PYRAMID_STRIDES`.

    The maps are found by their stride among its outputs, or its `pyramid_outputs` if it has those, as KerasHub's
    backbones do. It must do its own normalization. If its input size is fixed, `images` are resized to that size. Maps
    that are not exactly (H / stride, W / stride), for that reason or for lack of padding, are resized too.
    """
    height, width = _get_input_size(backbone)
    if getattr(backbone, "pyramid_outputs", None):
        # An attribute that was assigned to one instance would be missing after deserialization.
        is_class_property = hasattr(type(backbone), "pyramid_outputs")
        backbone = PyramidOutputs(backbone, name="backbone") if is_class_property else _build_pyramid_model(backbone)
    output_indices = _find_pyramid_indices(backbone, height or PROBE_SIZE_PX, width or PROBE_SIZE_PX)
    backbone_images = keras.layers.Resizing(height, width)(images) if height and width else images
    feature_maps = keras.tree.flatten(backbone(backbone_images))
    return [ResizeToStride(stride)(feature_maps[output_indices[stride]], images) for stride in PYRAMID_STRIDES]


def _build_pyramid_model(backbone: keras.Model) -> keras.Model:
    return keras.Model(backbone.inputs[0], list(backbone.pyramid_outputs.values()), name="backbone")


def _get_input_size(backbone: keras.Model) -> tuple[int | None, int | None]:
    """Return the height and width that `backbone` requires. A subclassed model declares none."""
    shapes = [tuple(tensor.shape) for tensor in getattr(backbone, "inputs", None) or ()]
    match shapes:
        case []:
            return None, None
        case [(_, height, width, 3)]:
            return height, width
    raise InputError(f"the backbone must have one input of shape (N, H, W, 3), but its inputs are {shapes}")


def _find_pyramid_indices(backbone: keras.Layer, height: int, width: int) -> dict[int, int]:
    """Return the index of the last output at each stride, rounded to a power of 2, for an input of the given size."""
    outputs = keras.tree.flatten(backbone(keras.Input((height, width, 3))))
    indices = {
        2 ** round(math.log2(height / output.shape[1])): index
        for index, output in enumerate(outputs)
        if len(output.shape) == 4
    }
    if not indices.keys() >= set(PYRAMID_STRIDES):
        raise InputError(
            f"the backbone must output feature maps (N, H, W, C) at the strides {PYRAMID_STRIDES}, but it has only "
            f"{sorted(indices)}; pass keras.Model(backbone.input, FEATURE_MAPS) with the outputs of four of its layers"
        )
    return indices
