"""Turning a model into the call that is timed, for each rival."""

import io
import itertools
import os
import warnings

import pytest
import torch

import tsfast

BACKENDS = {"tsfast": "auto", "numba": "numba", "merged": "torch", "plain": "reference"}


def skip_unless_reported(threads, contender, target):
    """One thread is reported for the targets alone; the sweep covers it at other shapes."""
    rivals = [name for each in target or () for name in each.split(" or ")]
    if threads < os.cpu_count() and not (target and contender in ("tsfast", *rivals)):
        pytest.skip("not reported on one thread")


def eager(model, batches, contender, backward):
    """The call of a contender that runs in torch."""
    if contender == "accelerate":
        tsfast.accelerate(model)
    if contender == "torch.compile":
        torch.compiler.reset()
        model, batches = torch.compile(model), batches[:1]  # Other periods would recompile.
    backend = BACKENDS.get(contender, "auto")
    return training(model, batches[0], backend) if backward else inference(model, batches, backend)


def inference(model, batches, backend="auto"):
    """Each call predicts the next batch in turn, so that no one input's luck decides the time."""
    model.eval()
    upcoming = itertools.cycle(batches)

    def run():
        with torch.inference_mode():
            return model(*next(upcoming))

    return run if backend == "auto" else tsfast.backend(backend)(run)


def training(model, batch, backend="auto", check=True):
    """Forward and backward. To `check`, the first call runs in eval mode and so has no dropout."""
    model.train(not check)

    def run():
        model.zero_grad()
        with tsfast.backend(backend):
            output = model(*batch)
            output.square().mean().backward()
        if not model.training:
            model.train()
        return output.detach()

    return run


def to_onnx(model, batch):
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(model.eval(), tuple(batch), file := io.BytesIO(), dynamo=False)
    return file.getvalue()


def onnx_runtime(graph, batch, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), batch, strict=True)}
    return lambda: session.run(None, feed)[0]


def openvino(graph, batch, threads):
    import openvino

    core = openvino.Core()
    # Left alone, it would compute in bfloat16 where the processor has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
    arrays = [x.numpy() for x in batch]
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


ENGINES = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
