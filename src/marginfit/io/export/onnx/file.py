"""The ONNX file that `export` writes: named inputs, and an output for each method."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from marginfit.io.export.decision import Decision
from marginfit.io.export.onnx.graph import DOUBLE, OPSET, Graph, Value, check_size, unique_names
from marginfit.io.export.onnx.inputs import ROWS, input_names, read_inputs
from marginfit.io.export.onnx.outputs import classify, regress
from marginfit.io.export.onnx.scores import raw_scores
from marginfit.io.export.predictor import Exported, Predictor
from marginfit.runtime.arrays import Array

# The versions that go with the opset. A newer number would only shut out older runtimes.
_IR_VERSION, _ML_OPSET = 7, 2


def to_onnx(model: Predictor, path: Path) -> Exported:
    graph = Graph(unique_names(input_names(model)))
    inputs = read_inputs(graph, model)
    raw = raw_scores(inputs.matrix, model)
    raw = raw if inputs.offset is None else raw + inputs.offset
    metadata = {}
    if model.decision is None:
        shape = model.target_shape
        graph.output("prediction", regress(raw, model).reshape(*shape), DOUBLE, [ROWS, *shape])
    else:
        labels = _labels(model.decision.classes)
        _add_classes(raw, model, model.decision, labels)
        metadata["classes"] = json.dumps(labels[model.decision.order].tolist())
    if inputs.unseen is not None:
        graph.output("unseen", inputs.unseen, TensorProto.BOOL, [ROWS])
    if model.table is None and model.names:
        metadata["columns"] = json.dumps(model.names)
    opsets = {"": OPSET} | {node.domain: _ML_OPSET for node in graph.nodes if node.domain}
    proto = helper.make_model(
        graph.proto(model.name),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        producer_name="marginfit",
        producer_version=version("marginfit"),
    )
    helper.set_model_props(proto, metadata)
    check_size(proto.ByteSize())
    return Exported({path: proto.SerializeToString()}, [])


def _add_classes(raw: Value, model: Predictor, decision: Decision, labels: Array) -> None:
    graph, found, n_classes = raw.graph, classify(raw, model, decision), len(labels)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    if decision.is_multilabel:
        graph.output("prediction", found.codes, kind, [ROWS, n_classes])
    else:
        graph.output("prediction", graph.apply("Gather", labels, found.codes), kind, [ROWS])
    if found.probabilities is not None:
        graph.output("probabilities", found.probabilities, DOUBLE, [ROWS, n_classes])
    if found.by_pair is not None:
        graph.output("scores", found.by_pair, DOUBLE, [ROWS, len(model.estimator.intercept_)])
    else:
        shape = [] if decision.is_binary else [n_classes]
        graph.output("scores", found.scores.reshape(*shape), DOUBLE, [ROWS, *shape])


def _labels(classes: Array) -> Array:
    """Booleans, int64, float64 or strings."""
    plain = np.array(classes.tolist()) if classes.dtype.kind in "Obiuf" else classes
    return plain if plain.dtype.kind in "biuf" else classes.astype(str).astype(object)
