"""The sum of messages against a dense formula."""

import tracemalloc

import numpy as np
import pytest
import torch

from graphwright.kernels.elementwise import mix
from graphwright.kernels.messages import EdgeRows, summed_messages
from graphwright.kernels.tape import Tape
from graphwright.kernels.threads import cores


def entries(nodes, count, k):
    """Return the arguments of a matrix with a hub, repeated entries, shared rows of features and isolated nodes."""
    random = np.random.default_rng(0)
    rows, columns = random.integers(0, nodes - 3, (2, count))
    rows[: count // 4], columns[count // 8 : count // 3] = 1, 2
    features = random.standard_normal((count // 2 + 1, k), np.float32)
    return nodes, rows, columns, random.random(count, np.float32), random.integers(0, len(features), count), features


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


def results(function, nodes, k, width, dtype=torch.float32):
    leaves = [normal(*shape).to(dtype).requires_grad_() for shape in ((nodes, width), (k, width))]
    out = function(*leaves)
    return [x.float() for x in (out, *torch.autograd.grad(out, leaves, normal(nodes, width).flip(0).to(dtype)))]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
@pytest.mark.parametrize(
    ("count", "k", "width"),
    [(300, 3, 16), (300, 0, 16), (0, 3, 16), (1, 1, 16), (64, 64, 16), (3000, 8, 64), (300, 17, 264), (300, 2, 12)],
)
def test_values_and_gradients_equal_the_dense_formula(count, k, width, dtype):
    nodes, rows, columns, values, edges, features = arguments = entries(30, count, k)
    matrix, one_hot = EdgeRows(*arguments), torch.eye(nodes, dtype=torch.float64)

    def formula(x, weight):
        messages = (one_hot[columns] @ x + torch.tensor(features[edges]).double() @ weight).relu()
        return (one_hot[rows].T * torch.tensor(values)) @ messages

    found = results(lambda x, weight: summed_messages(matrix, x, weight), nodes, k, width, dtype)
    torch.testing.assert_close(found, results(formula, nodes, k, width, torch.float64), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("trained", [0, 1], ids=["states", "weight"])
def test_one_gradient_alone_adds_to_that_of_a_later_step(trained):
    matrix, found = EdgeRows(*entries(30, 300, 3)), []
    for dtype in (torch.float32, torch.float64):
        leaves, tape = [normal(30, 16).to(dtype), normal(3, 16).to(dtype)], Tape()
        leaves[trained].requires_grad_()
        x = tape.start(leaves[0])
        (out,) = tape.finish(mix([summed_messages(matrix, x, leaves[1])], x))
        found.append(torch.autograd.grad(out.sin().sum(), leaves[trained])[0].float())
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)


def test_results_do_not_depend_on_the_cores():
    matrix, found = EdgeRows(*entries(500, 20_000, 8)), []
    assert matrix.blocks(16) > 2
    for count in (1, 2):
        with cores(count):
            found.append(results(lambda x, weight: summed_messages(matrix, x, weight), 500, 8, 16))
    assert all(map(torch.equal, *found))


def test_nothing_is_stored_for_an_edge():
    def peak_bytes(count):
        matrix = EdgeRows(*entries(400, count, 4))
        for second in (False, True):  # the first pass builds the transpose
            if second:
                tracemalloc.start()
            summed_messages(matrix, normal(400, 16).requires_grad_(), normal(4, 16).requires_grad_()).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(60_000) < peak_bytes(100) + 60_000


def test_what_a_kernel_would_read_out_of_bounds_is_refused():
    *arguments, features = entries(30, 300, 3)
    with pytest.raises(IndexError, match="of 5"):
        EdgeRows(*arguments, features[:5])
    for x, weight in ((normal(29, 16), normal(3, 16)), (normal(30, 16), normal(2, 16))):
        with pytest.raises(ValueError, match="do not fit"):
            summed_messages(EdgeRows(*arguments, features), x, weight)
