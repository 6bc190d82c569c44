"""Running part of a graph on a batch of rows at a time, so that its temporaries stay small."""

from collections.abc import Callable

from marginfit.io.export.onnx.graph import DOUBLE, Graph, Value


def by_batches(X: Value, most_rows: int, width: int, function: Callable[[Value], Value]) -> Value:
    """``function(X)``, which gives ``width`` numbers for each row of the matrix X.

    Scan needs batches of equal length, and at least one, so X is padded with rows of zeros.
    """
    graph, body = X.graph, Graph(X.graph.fresh_name)
    result = function(body.input(body.fresh_name("batch"), DOUBLE, [None, None]))
    body.output("result", result, DOUBLE, [None, width])

    n_rows = X.apply("Shape").take([0], axis=0)
    last_row = (n_rows - 1).apply("Abs")
    n_batches = last_row / most_rows + 1
    length = last_row / n_batches + 1
    padding = graph.apply("Concat", [0, 0], n_batches * length - n_rows, [0], axis=0)
    shape = graph.apply("Concat", n_batches, length, [-1], axis=0)
    stacked = X.apply("Pad", padding).apply("Reshape", shape)
    results = stacked.apply("Scan", body=body.proto(body.fresh_name("body")), num_scan_inputs=1)
    return results.apply("Reshape", [-1, width]).apply("Slice", [0], n_rows)
