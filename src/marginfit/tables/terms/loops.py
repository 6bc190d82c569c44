"""Sums over the nodes around each row, for all terms.

``nodes`` and ``shares`` have a line for each axis, as `Axis.locate` gives them. A line of
``layout`` is a term's first axis, its second or −1, the nodes of that second, and where its table
starts. A share of 0 may reach one line past a table's end, so the tables are followed by padding.
"""

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled

_ONE = np.uint64(1)


@compiled
def locate(cells: Floats, knots: Floats, nodes: Array, shares: Floats) -> None:
    """`Axis.locate` for a curve. Counting knots has no branch to mispredict, as a search has."""
    inner = knots[1:-1]
    for i in range(cells.size):
        if np.isnan(cells[i]):
            nodes[i], shares[i] = knots.size, 0.0
            continue
        cell, node = min(max(cells[i], knots[0]), knots[-1]), 0
        for k in range(inner.size):
            node += inner[k] <= cell
        nodes[i], shares[i] = node, (cell - knots[node]) / (knots[node + 1] - knots[node])


@compiled
def gather(nodes: Array, shares: Floats, layout: Indices, tables: Floats, out: Floats,
           start: int, stop: int) -> None:  # fmt: skip
    """Add each row's value of every table to ``out``."""
    scores = out[start:stop]
    for first, second, width, origin in layout:
        table, down = tables[origin:], np.uint64(width)
        a, s = nodes[first, start:stop], shares[first, start:stop]
        if second < 0:
            for i in range(scores.size):
                k = np.uint64(a[i])
                scores[i] += table[k] + s[i] * (table[k + _ONE] - table[k])
            continue
        b, t = nodes[second, start:stop], shares[second, start:stop]
        for i in range(scores.size):
            k = a[i] * down + b[i]
            near = table[k] + t[i] * (table[k + _ONE] - table[k])
            far = table[k + down] + t[i] * (table[k + down + _ONE] - table[k + down])
            scores[i] += near + s[i] * (far - near)


@compiled
def scatter(nodes: Array, shares: Floats, layout: Indices, factors: Floats, tables: Floats,
            start: int, stop: int) -> None:  # fmt: skip
    """The transpose of `gather`: share each row's factor among its nodes."""
    own = factors[start:stop]
    for first, second, width, origin in layout:
        table, down = tables[origin:], np.uint64(width)
        a, s = nodes[first, start:stop], shares[first, start:stop]
        if second < 0:
            for i in range(own.size):
                k, far = np.uint64(a[i]), own[i] * s[i]
                table[k] += own[i] - far
                table[k + _ONE] += far
            continue
        b, t = nodes[second, start:stop], shares[second, start:stop]
        for i in range(own.size):
            k, far, right = a[i] * down + b[i], own[i] * s[i], t[i]
            near = own[i] - far
            table[k] += near - near * right
            table[k + _ONE] += near * right
            table[k + down] += far - far * right
            table[k + down + _ONE] += far * right


@compiled
def expand(nodes: Array, shares: Floats, layout: Indices, starts: Array, columns: Array,
           values: Floats, rows: Indices, factors: Floats, out: Array) -> None:  # fmt: skip
    """Add some rows' features, times their factors, to the dense ``out``. The basis is in CSR."""
    for place in range(rows.size):
        i, line = rows[place], out[place]
        for first, second, width, origin in layout:
            s, t, k = shares[first, i], 0.0, origin + nodes[first, i] * width
            if second >= 0:
                t, k = shares[second, i], k + nodes[second, i]
            for corner in range(4):
                down, right = corner >> 1, corner & 1
                share = (s if down else 1.0 - s) * (t if right else 1.0 - t) * factors[place]
                if share != 0.0:
                    node = k + down * width + right
                    for entry in range(starts[node], starts[node + 1]):
                        line[columns[entry]] += share * values[entry]


@compiled
def scatter_products(nodes: Array, shares: Floats, layout: Indices, factors: Floats,
                     out: Floats) -> None:  # fmt: skip
    """At each row's first node, add its factor times the shares of each two of its 4 corners."""
    for first, second, width, origin in layout:
        for i in range(factors.size):
            s, t, k = shares[first, i], 0.0, origin + nodes[first, i] * width
            if second >= 0:
                t, k = shares[second, i], k + nodes[second, i]
            corners = (1.0 - s) * (1.0 - t), (1.0 - s) * t, s * (1.0 - t), s * t
            for one in range(4):
                for other in range(4):
                    out[k, one, other] += factors[i] * corners[one] * corners[other]
