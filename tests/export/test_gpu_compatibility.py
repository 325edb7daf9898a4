import keras
import pytest

from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.gpu_compatibility import find_gpu_incompatibilities
from firenet_tf.presets import resolve_model_path


@pytest.mark.parametrize(
    ("apply_op", "expected"),
    [
        (lambda x: keras.ops.top_k(x, 2)[0], "It contains the unsupported op TOPK_V2."),
        (
            lambda x: keras.ops.reshape(x, (1, 2, 4, 8, 3)),
            "It contains a tensor of the unsupported shape [1, 2, 4, 8, 3].",
        ),
    ],
    ids=["op", "rank"],
)
def test_gpu_check_reports_incompatibility(apply_op, expected):
    inputs = keras.Input((8, 8, 3), batch_size=1)
    flatbuffer = convert_to_litert(keras.Model(inputs, apply_op(inputs)), 8)
    assert find_gpu_incompatibilities(flatbuffer) == [expected]


@pytest.mark.parametrize("preset", ["seg_512", "cls_250"])
def test_gpu_check_accepts_bundled_model(preset):
    assert find_gpu_incompatibilities(resolve_model_path(preset).read_bytes()) == []
