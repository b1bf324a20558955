"""Models as ONNX graphs of standard operators, each checked before it is kept."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from tsfast import models
from tsfast.data.atomic import replacing
from tsfast.data.model_file import FilePath
from tsfast.native.backends import backend
from tsfast.runtime.loading import predictor_of
from tsfast.training import Runner

try:
    import onnx
    import onnx.inliner
    import onnxscript  # noqa: F401  torch's exporter needs it.

    from tsfast.exporting import times_block
    from tsfast.exporting.checking import check_graph
    from tsfast.exporting.graphs import Graph, graph_of
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"exporting needs {error.name}: pip install onnx onnxruntime onnxscript", name=error.name
    ) from None

_MOST_BYTES = 2**31 - 2**26  # Of weights, in one protobuf message.


def export_state(
    state: dict[str, Any], network: nn.Module, path: FilePath, dtype: str | None
) -> None:
    """`state` is what a model file holds, and `network` the torch module of its weights."""
    fitted, name = state["fitted"], state["fitted"]["model_name_"]
    if obstacle := models.get(name).onnx_obstacle:
        raise ValueError(f"{name} cannot be exported to ONNX: {obstacle}")
    if dtype not in (None, "float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
    network = copy.deepcopy(network).cpu().eval()
    exportable = times_block.exportable(network)
    if 4 * sum(t.numel() for t in exportable.state_dict().values()) > _MOST_BYTES:
        raise ValueError(f"this {name} has more than the 2 GB of weights that an ONNX file holds")
    runner = Runner(network)
    predictor = predictor_of(state)(fitted, lambda **inputs: runner.predict(inputs), 1)
    graph = graph_of(predictor, exportable, dtype)
    with replacing(path) as temporary:
        temporary.write_bytes(_translated(graph, name).SerializeToString())
        check_graph(temporary, graph)


def _translated(graph: Graph, name: str) -> onnx.ModelProto:
    example = graph.feed(graph.probes(3))
    batch = {0: torch.export.Dim("batch")}
    try:
        with backend("reference"), torch.no_grad(), _quietly():
            program: Any = torch.onnx.export(
                graph.eval(),
                tuple(map(torch.from_numpy, example.values())),
                input_names=list(example),
                output_names=["y"],
                dynamic_shapes=(tuple(batch for _ in example),),
                opset_version=times_block.OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(f"{name} cannot be exported to ONNX: {cause}") from error
    model = program.model_proto
    model.functions.append(times_block.mixing_function())
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[:]
    model.opset_import.append(onnx.helper.make_opsetid("", times_block.OPSET))
    body = model.graph
    for part in (body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer):
        del part.metadata_props[:]  # The exporter's stack traces, with this machine's paths.
    about = json.dumps(
        {"model": name} | graph.about(), default=lambda v: np.asarray(v).astype(str).tolist()
    )
    onnx.helper.set_model_props(model, {"tsfast": about})
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on packages and internals that are no concern of our users."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
