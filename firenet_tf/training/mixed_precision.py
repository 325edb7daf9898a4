"""Mixed precision as a Grappler rewrite of the training graph.

Unlike a Keras dtype policy, this leaves the model and its exports in float32, and can exclude individual ops.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

GPU_REWRITE = "auto_mixed_precision"
CPU_REWRITE = "auto_mixed_precision_onednn_bfloat16"
CPU_FLOAT32_OPS = "DepthwiseConv2dNative,DepthwiseConv2dNativeBackpropFilter,DepthwiseConv2dNativeBackpropInput"
"""oneDNN's depthwise gradients are several times slower in bfloat16 than in float32."""
CPU_INFO_PATH = Path("/proc/cpuinfo")


def has_gpu() -> bool:
    """Return whether TensorFlow sees a GPU."""
    return bool(tf.config.list_physical_devices("GPU"))


@contextmanager
def use_mixed_precision(enabled: bool) -> Iterator[None]:
    """If `enabled`, use mixed precision for graphs that first run inside the block.

    Convolutions run in float16 on a GPU, and in bfloat16 on a CPU with AVX-512 BF16. Other CPUs stay in float32.
    """
    rewrite = GPU_REWRITE if has_gpu() else CPU_REWRITE
    if rewrite == CPU_REWRITE:
        enabled = enabled and CPU_INFO_PATH.exists() and "avx512_bf16" in CPU_INFO_PATH.read_text()
        os.environ.setdefault("TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_ALLOWLIST_REMOVE", CPU_FLOAT32_OPS)
    tf.config.optimizer.set_experimental_options({rewrite: enabled})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({rewrite: False})
