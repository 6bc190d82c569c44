"""Converters for skl2onnx, whose outputs follow those that it gives scikit-learn's estimators."""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx._parse import parse_sklearn
from skl2onnx.common import data_types
from sklearn.base import ClassifierMixin
from sklearn.multiclass import OneVsRestClassifier

import marginfit
from marginfit.estimators.kernel.base import KernelModel
from marginfit.estimators.linear.base import LinearModel
from marginfit.io.export.onnx.graph import OPSET, Graph, Value
from marginfit.io.export.onnx.inputs import scaled
from marginfit.io.export.onnx.outputs import classify, regress
from marginfit.io.export.onnx.scores import raw_scores
from marginfit.io.export.predictor import Predictor, predictor_of
from marginfit.selection.linear_cv.base import TunedLinearModel
from marginfit.selection.path_cv import PathCV
from marginfit.selection.stability import StabilitySelection

_CONVERTED = LinearModel, KernelModel, TunedLinearModel
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
    "nocl": [True, False],
}


def register() -> None:
    for name in dir(marginfit):
        kind = getattr(marginfit, name)
        if isinstance(kind, type) and issubclass(kind, _CONVERTED):
            options = _CLASSIFIER_OPTIONS if issubclass(kind, ClassifierMixin) else None
            update_registered_converter(
                kind, f"Marginfit{name}", _shapes, _convert, options=options
            )
    update_registered_converter(
        PathCV,
        "MarginfitPathCV",
        _shapes,
        _convert,
        parser=_parse_best,
        options=_CLASSIFIER_OPTIONS,
    )
    update_registered_converter(
        StabilitySelection, "MarginfitStabilitySelection", _selected_shape, _select
    )


def _parse_best(scope: Any, search: PathCV, inputs: Any, custom_parsers: Any = None) -> Any:
    """The winner, which may be any pipeline, takes the search's place and its options."""
    best = search._best()
    if options := scope.get_options(search):
        scope.add_options(id(best), options)
    return parse_sklearn(scope, best, inputs, custom_parsers=custom_parsers)


def _shapes(operator: Any) -> None:
    model, (first, *_) = predictor_of(operator.raw_operator), operator.inputs
    if model.takes_offset:
        raise ValueError(f"This {model.name} was fitted with an offset. Use export, not skl2onnx.")
    rows = first.get_first_dimension()
    is_double = isinstance(first.type, data_types.DoubleTensorType)
    floats = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    if model.decision is None:
        operator.outputs[0].type = floats([rows, *(model.target_shape or [1])])
    elif not model.family.has_target:
        operator.outputs[0].type = data_types.Int64TensorType([rows, 1])
        operator.outputs[1].type = floats([rows, 1])
    else:
        options = operator.scope_inst.get_options(operator.raw_operator, {"nocl": False})
        if _feeds_zipmap(operator):  # which takes only float32
            floats = data_types.FloatTensorType
        is_text = _labels(model).dtype == object and not options["nocl"]
        labels = data_types.StringTensorType if is_text else data_types.Int64TensorType
        operator.outputs[0].type = labels([rows, *_label_shape(model, _feeds_zipmap(operator))])
        operator.outputs[1].type = floats([rows, len(model.decision.classes)])


def _label_shape(model: Predictor, feeds_zipmap: bool) -> list[int]:
    assert model.decision is not None
    if model.decision.is_multilabel and feeds_zipmap:
        raise ValueError("A model of several labels needs options={'zipmap': False}.")
    return [len(model.decision.classes)] if model.decision.is_multilabel else []


def _feeds_zipmap(operator: Any) -> bool:
    """The option ``zipmap`` does not tell: it is on inside a meta-estimator too, with no effect."""
    return any(
        each.type == "SklearnZipMap" and each.inputs[-1] is operator.outputs[1]
        for each in operator.scope_inst.operators.values()
    )


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = predictor_of(operator.raw_operator), Graph(scope.get_unique_variable_name)
    X = graph.side_by_side([Value(graph, each.full_name).cast() for each in operator.inputs])
    raw = raw_scores(scaled(X, model.scaling), model)
    if model.decision is None:
        results = [regress(raw, model)]
    elif not model.family.has_target:
        found = classify(raw, model, model.decision)
        results = [graph.apply("Gather", _labels(model)[:, None], found.codes), found.scores]
    else:
        options = scope.get_options(operator.raw_operator, {"raw_scores": False, "nocl": False})
        found, labels = classify(raw, model, model.decision), _labels(model)
        if found.probabilities is None and not options["raw_scores"]:
            _refuse_inside_one_against_rest(scope, operator.raw_operator)
        scores = found.scores * [-1.0, 1.0] if model.decision.is_binary else found.scores
        if found.probabilities is not None and not options["raw_scores"]:
            scores = found.probabilities
        labels = np.arange(len(labels)) if options["nocl"] else labels
        results = [graph.apply("Gather", labels, found.codes), scores]
    results[-1] = results[-1].cast(data_types.guess_proto_type(operator.outputs[-1].type))
    _add(graph, results, operator, container)


def _refuse_inside_one_against_rest(scope: Any, estimator: Any) -> None:
    """With two classes, skl2onnx would take the score for a probability, and cut it at 0.5."""
    for each in scope.operators.values():
        outer = each.raw_operator
        if isinstance(outer, OneVsRestClassifier) and outer.estimators_ == [estimator]:
            raise ValueError(
                "skl2onnx gives wrong labels for a OneVsRestClassifier of two classes that has no "
                f"probabilities. Convert the {type(estimator).__name__} alone."
            )


def _selected_shape(operator: Any) -> None:
    first, width = operator.inputs[0], int(operator.raw_operator.get_support().sum())
    operator.outputs[0].type = type(first.type)([first.get_first_dimension(), width])


def _select(scope: Any, operator: Any, container: Any) -> None:
    graph = Graph(scope.get_unique_variable_name)
    X = graph.side_by_side([Value(graph, each.full_name) for each in operator.inputs])
    _add(graph, [X.take(operator.raw_operator.get_support(indices=True))], operator, container)


def _labels(model: Predictor) -> Any:
    """skl2onnx's labels are int64 or strings."""
    assert model.decision is not None
    classes = np.array(model.decision.classes.tolist())
    if classes.dtype.kind not in "biuf":
        return classes.astype(str).astype(object)
    if (classes.astype(np.int64) != classes).any():
        raise ValueError("skl2onnx takes labels that are whole numbers or text. See export.")
    return classes.astype(np.int64)


def _add(graph: Graph, results: list[Value], operator: Any, container: Any) -> None:
    if container.target_opset < OPSET:
        raise ValueError(f"marginfit's estimators need a target_opset of at least {OPSET}.")
    # Not by add_initializer, which copies a tensor's raw bytes only, and so would lose strings.
    for tensor in graph.constants:
        container.add_node("Constant", [], tensor.name, op_version=OPSET, value=tensor)
    for node in graph.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        inputs, outputs = list(node.input), list(node.output)
        container.add_node(node.op_type, inputs, outputs, "", OPSET, node.name, **attributes)
    for result, output in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", result.name, output.full_name, op_version=OPSET)
