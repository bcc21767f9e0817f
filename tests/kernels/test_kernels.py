"""The kernels against plain torch, which float64 inputs select. Operators are checked against PyG in tests/nn."""

import numpy as np
import pytest
import scipy.sparse
import torch

from graphwright.kernels.attention import AttentionKind, attend
from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import ACTIVATIONS, Dropout, mix
from graphwright.kernels.lstm import lstm_step
from graphwright.kernels.sparse import Sparse, maximum, product
from graphwright.kernels.subnormals import FLUSHES
from graphwright.kernels.threads import cores


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def random_matrix(rows, columns, per_row=6):
    return Sparse(scipy.sparse.random(rows, columns, per_row / columns, random_state=np.random.default_rng(0)))


def run(function, inputs, dtype=torch.float32):
    """Return the output and every input's gradient."""
    inputs = [x.to(dtype).requires_grad_() for x in map(torch.detach, inputs)]
    out = function(*inputs)
    return [out.detach(), *torch.autograd.grad(out, inputs, normal(*out.shape, seed=9).to(dtype))]


CASES = {
    **{
        f"product {width}": (lambda x: product(random_matrix(900, 700), x), [normal(700, width)])
        for width in (8, 24, 32, 72)
    },
    "maximum with ties": (lambda x: maximum(random_matrix(900, 700, 3), x), [normal(700, 32).round()]),
    **{
        f"linear {rows}x{inputs}x{outputs}": (
            linear,
            [normal(rows, inputs), normal(inputs, outputs), normal(1, outputs)],
        )
        for rows, inputs, outputs in [(2701, 32, 32), (1003, 40, 56), (20_001, 8, 8)]
    },
    "linear on odd inputs": (lambda w: linear(normal(3001, 13).to(w), w), [normal(13, 32)]),
    **{
        f"mix {name} {rows}": (
            lambda a, b, shift, weights, name=name: mix([a, b], shift, name, weights),
            [3 * normal(1500, 32), normal(1500, 32, seed=1), normal(rows, 32, seed=2), normal(2)],
        )
        for name in ACTIVATIONS
        for rows in (1, 1500)
    },
    "lstm from zero": (lambda gates: torch.cat(lstm_step(gates, None)), [3 * normal(700, 72)]),
    "lstm": (lambda gates, cell: torch.cat(lstm_step(gates, cell)), [3 * normal(700, 96), normal(700, 24)]),
    **{
        f"attend {score.name}": (
            lambda z, vectors, score=score: attend(random_matrix(800, 800), z, vectors, score),
            [normal(800, 24), normal(score.vectors, 24)],
        )
        for score in AttentionKind
    },
}


@pytest.mark.parametrize("name", CASES)
def test_kernel_agrees_with_plain_torch(name):
    for tuned, plain in zip(run(*CASES[name]), run(*CASES[name], torch.float64), strict=True):
        torch.testing.assert_close(tuned.double(), plain, rtol=1e-4, atol=2e-5 * float(plain.abs().max()))


@pytest.mark.parametrize("name", CASES)
def test_result_is_the_same_on_any_number_of_cores(name):
    with cores(1):
        alone = run(*CASES[name])
    with cores(None):
        together = run(*CASES[name])
    assert all(map(torch.equal, alone, together))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dropout_drops_its_share_and_keeps_the_mean(dtype):
    out, gradient = run(Dropout(64, 7), [torch.ones(2000, 32)], dtype)
    assert float((out == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(out.mean()) == pytest.approx(1, abs=0.01)
    assert torch.equal(out == 0, gradient == 0)
    assert not torch.equal(out, Dropout(64, 8)(torch.ones(2000, 32, dtype=dtype)))


def test_sparse_dropout_uses_one_mask_in_both_directions():
    matrix, dropout = random_matrix(300, 64, 20), Dropout(128, 3)
    dropped = product(matrix, torch.eye(64), dropout)
    assert int(dropped.count_nonzero()) / matrix.matrix.nnz == pytest.approx(0.5, abs=0.03)
    tuned = run(lambda x: product(matrix, x, dropout), [normal(64, 16)])
    torch.testing.assert_close(tuned, run(lambda x: dropped @ x, [normal(64, 16)]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "score", [AttentionKind.ADDITIVE, AttentionKind.COSINE, AttentionKind.GENERALISED, AttentionKind.MIXED]
)
def test_attention_dropout_has_the_gradient_of_its_forward_pass(score):
    matrix, inputs = random_matrix(40, 40), [normal(40, 16), normal(score.vectors, 16)]

    def dropped(z, vectors):
        return attend(matrix, z, vectors, score, Dropout(128, 5))

    out, *gradients = run(dropped, inputs)
    assert not torch.allclose(out, attend(matrix, *inputs, score))
    steps = [1e-3 * gradient / gradient.abs().max() for gradient in gradients]
    ahead, behind = (dropped(*(x + sign * step for x, step in zip(inputs, steps, strict=True))) for sign in (1, -1))
    measured = ((ahead - behind) * normal(*out.shape, seed=9)).sum() / 2
    predicted = sum((gradient * step).sum() for gradient, step in zip(gradients, steps, strict=True))
    assert float(measured) == pytest.approx(float(predicted), rel=0.01)


def test_attention_survives_huge_scores():
    matrix, inputs = random_matrix(50, 50), [300 * normal(50, 8), normal(2, 8)]
    assert all(x.isfinite().all() for x in run(lambda z, v: attend(matrix, z, v, AttentionKind.COSINE), inputs))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_not_a_number_is_passed_on_so_that_divergence_shows(name):
    assert mix([torch.full((1, 8), torch.nan)], torch.zeros(1, 8), name).isnan().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda: product(random_matrix(10, 10), normal(9, 8)),
        lambda: attend(random_matrix(10, 10), normal(10, 8), normal(1, 8), AttentionKind.ADDITIVE),
        lambda: mix([normal(4, 8), normal(5, 8)], normal(1, 8), "relu"),
        lambda: linear(normal(5000, 24), normal(32, 32)),
        lambda: lstm_step(normal(4, 32), normal(3, 8)),
    ],
)
def test_wrong_shapes_never_reach_a_kernel(call):
    with pytest.raises(ValueError, match="shape"):
        call()


@pytest.mark.skipif(not FLUSHES, reason="only x86 is slow on subnormal numbers")
@pytest.mark.parametrize("rows", [256, 20_000])
@pytest.mark.parametrize("count", [1, None])
def test_every_block_flushes_subnormal_numbers_and_leaves_the_thread_as_it_was(rows, count):
    x, weight = torch.full((rows, 64), 1e-20), torch.eye(64) * 1e-20
    with cores(count):
        assert not linear(x, weight).any()
    assert (x * x).all()
