"""Checks a LiteRT model for compatibility with the mobile GPU delegate."""

import io
from contextlib import redirect_stdout

import tensorflow as tf
from ai_edge_litert.tools import flatbuffer_utils

UNSUPPORTED_GPU_OPS = frozenset({"WHILE", "IF", "SHAPE", "ARG_MAX", "ARG_MIN", "WHERE", "TOPK_V2", "CUSTOM"})
MAX_TENSOR_RANK = 4
DYNAMIC_DIMENSION = -1


def find_gpu_incompatibilities(flatbuffer: bytes) -> list[str]:
    """Return one sentence for each reason why the GPU delegate cannot run `flatbuffer`; empty if it can."""
    incompatibilities = _run_analyzer(flatbuffer)
    # The analyzer of TensorFlow 2.22 accepts even WHERE, so also check the ops and shapes directly.
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(flatbuffer))
    op_names = {flatbuffer_utils.opcode_to_name(model, index) for index in range(len(model.operatorCodes))}
    incompatibilities += [f"It contains the unsupported op {name}." for name in sorted(op_names & UNSUPPORTED_GPU_OPS)]
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            shape = tensor.shapeSignature or tensor.shape or []
            if len(shape) > MAX_TENSOR_RANK or DYNAMIC_DIMENSION in shape:
                incompatibilities.append(f"It contains a tensor of the unsupported shape {shape}.")
    return incompatibilities


def _run_analyzer(flatbuffer: bytes) -> list[str]:
    """Return the first GPU warning that TensorFlow's model analyzer prints, or an empty list if it finds none."""
    with redirect_stdout(io.StringIO()) as stdout:
        tf.lite.experimental.Analyzer.analyze(model_content=flatbuffer, gpu_compatibility=True)
    report = stdout.getvalue()
    if "looks compatible with GPU" in report:
        return []
    gpu_warnings = [line for line in report.splitlines() if "GPU" in line]
    return gpu_warnings[:1] or ["The model analyzer did not report on GPU compatibility."]
