"""Running an exported graph in ONNX Runtime beside the model that it came from."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tsfast.exporting.graphs import Graph

_TOLERANCE = 1e-3
_BATCHES = (1, 16)


def check_graph(path: Path, graph: Graph) -> None:
    onnx.checker.check_model(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    errors = []
    for count in _BATCHES:
        probes = graph.probes(count)
        expected = graph.expected(probes).reshape(count, -1)
        found = session.run(None, graph.feed(probes))[0].reshape(count, -1)
        # Against the variation of each answer, which a high level must not hide.
        spread = np.nan_to_num(np.fmax.reduce(expected, 1) - np.fmin.reduce(expected, 1))[:, None]
        allowed = _TOLERANCE * spread + 8 * np.finfo(found.dtype).eps * abs(expected) + 1e-5
        agrees = (abs(found - expected) <= allowed) | (np.isnan(found) & np.isnan(expected))
        errors += [not window.all() for window in agrees]
    # One may differ: rounding can break a near tie between two periods either way.
    if sum(errors) > 1:
        raise RuntimeError(
            f"the exported graph disagrees with the model on {sum(errors)} of {len(errors)} "
            "test windows, so it was not kept"
        )
