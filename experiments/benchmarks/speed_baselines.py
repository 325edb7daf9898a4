"""The worker process of `speed.py`, which runs in the baselines' environment. Its argument is the thread count.

It prints the baselines' names as a JSON list. It then answers each input line `[name, call_count]` with a JSON list of
the seconds of each call.

Each baseline is built from its config with two classes, since latency does not depend on the weights. Only the forward
pass is timed: no resizing, logit upsampling, argmax, NMS or mask assembly.
"""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiments.benchmarks.utils import Timer

INPUT_SIZE_PX = 512
CLASS_COUNT = 2
BATCH_NORM_WARMUP_STEPS = 100

type ForwardPass = Callable[[], object]


def build_models() -> dict[str, Any]:
    """Return each baseline's PyTorch model in inference mode, by name."""
    import torch
    from segmentation_models_pytorch import DeepLabV3Plus
    from ultralytics.nn import tasks

    semantic_yolo = tasks.SemanticSegmentationModel("yolo26n-sem.yaml", nc=CLASS_COUNT, verbose=False)
    instance_yolo = tasks.SegmentationModel("yolo26n-seg.yaml", nc=CLASS_COUNT, verbose=False)
    deeplab = DeepLabV3Plus("tu-mobilenetv3_large_100", encoder_weights=None, classes=CLASS_COUNT, upsampling=1)
    for model in semantic_yolo, instance_yolo, deeplab:
        # Converged batch normalization statistics keep the activations, and so the int8 ranges, realistic.
        model.train()
        for _ in range(BATCH_NORM_WARMUP_STEPS):
            model(torch.rand(2, 3, 64, 64))
        model.eval()
    semantic_yolo = semantic_yolo.fuse(verbose=False)
    instance_yolo = instance_yolo.fuse(verbose=False)
    # In export mode, the head omits the outputs that only training uses.
    instance_head = instance_yolo.model[-1]
    instance_head.export = True
    instance_head.format = "onnx"
    return {"YOLO26n-sem": semantic_yolo, "YOLO26n-seg": instance_yolo, "DeepLabV3+": deeplab}


def compile_model(model: Any, images: NDArray[np.float32], onnx_path: Path, threads: int) -> dict[str, ForwardPass]:
    """Export `model` to `onnx_path`, and return its forward pass on `images` (1, 3, H, W) in each runtime."""
    import nncf
    import onnxruntime
    import openvino
    import torch

    torch.onnx.export(model, (torch.from_numpy(images),), onnx_path, input_names=["images"], dynamo=False)
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx_path, session_options, ["CPUExecutionProvider"])
    forward_passes: dict[str, ForwardPass] = {"ONNX Runtime": partial(session.run, None, {"images": images})}

    float_model = openvino.Core().read_model(onnx_path)
    int8_model = nncf.quantize(float_model, nncf.Dataset([images]), subset_size=1)
    openvino_config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    for runtime, openvino_model in {"OpenVINO": float_model, "OpenVINO int8": int8_model}.items():
        request = openvino.compile_model(openvino_model, "CPU", openvino_config).create_infer_request()
        forward_passes[runtime] = partial(request.infer, images, share_outputs=True)
    return forward_passes


def main() -> None:
    threads = int(sys.argv[1])
    images = np.random.default_rng(0).random((1, 3, INPUT_SIZE_PX, INPUT_SIZE_PX), np.float32)
    forward_passes = {}
    with TemporaryDirectory() as onnx_directory, redirect_stdout(sys.stderr):
        for name, model in build_models().items():
            onnx_path = Path(onnx_directory, f"{name}.onnx")
            for runtime, forward_pass in compile_model(model, images, onnx_path, threads).items():
                forward_passes[f"{name}, {runtime}"] = forward_pass
    print(json.dumps(list(forward_passes)), flush=True)
    for request in sys.stdin:
        name, call_count = json.loads(request)
        timer = Timer()
        for _ in range(call_count):
            with timer:
                forward_passes[name]()
        print(json.dumps(timer.durations_s), flush=True)


if __name__ == "__main__":
    main()
