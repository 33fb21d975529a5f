"""Paddle Inference, ONNX Runtime and OpenVINO on an image model, in f32."""

from pathlib import Path
from typing import Any

from .models import ImageModel
from .race import Array, Engine, peer

SHORT_PAUSE_SECONDS = 0.1  # for the peers without OpenMP


def paddle_predictor(model: ImageModel, threads: int, onednn: bool) -> Any:
    from paddle import inference

    config = inference.Config(*map(str, model.files()))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    if onednn:
        config.enable_onednn()
    else:
        config.disable_onednn()
    return inference.create_predictor(config)


def paddle(model: ImageModel, threads: int, onednn: bool) -> Engine:
    predictor = paddle_predictor(model, threads, onednn)
    feeds = [(predictor.get_input_handle(n), x) for n, x in model.feeds(predictor.get_input_names()).items()]
    names = predictor.get_output_names()

    def compute() -> list[Array]:
        for handle, value in feeds:
            handle.copy_from_cpu(value)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in names]

    return peer("Paddle with oneDNN" if onednn else "Paddle without oneDNN", compute)


def onnx_runtime(path: Path, feeds: dict[str, Array], threads: int) -> Engine:
    import onnx
    import onnxruntime

    # With the input's shape fixed, it folds shape arithmetic and plans its memory once.
    model = onnx.load(path)
    for given in model.graph.input:
        for dim, size in zip(given.type.tensor_type.shape.dim, feeds[given.name].shape, strict=True):
            dim.dim_value = size
    del model.graph.value_info[:]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 4
    settings.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
    return peer("ONNX Runtime", lambda: session.run(None, feeds), SHORT_PAUSE_SECONDS)


def openvino(path: Path, feeds: dict[str, Array], threads: int) -> Engine:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in feeds.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for name, value in feeds.items():
        request.set_tensor(name, openvino.Tensor(value, shared_memory=True))

    def compute() -> list[Array]:
        return list(request.infer(share_inputs=True, share_outputs=True).values())

    return peer(f"OpenVINO from {path.suffix}", compute, SHORT_PAUSE_SECONDS)
