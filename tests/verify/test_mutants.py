"""`verify` catches every change to a fitted model that moves an output on data which it never saw."""

import numpy as np
import pytest
from mutants import try_mutants
from support import save_model

RNG = np.random.default_rng(7)

# On noise, its output is almost zero.
DETECTOR = """(float[1,3,h,w] x, float[4,3,3,3] A, float[4] Ab, float[4,4,3,3] B, float[4] Bb, float[1,4,1,1] C)
    => (float[1,1,h,w] y) <float far = {-400}, float[4] twice = {1,1,2,2}, int64[8] pads = {0,0,1,1,0,0,1,1}> {
    a = Conv<pads = [1,1,1,1]>(x, A, Ab)  h1 = HardSwish(a)  p = MaxPool<kernel_shape = [2,2], strides = [2,2]>(h1)
    wide = Pad<mode = "reflect">(p, pads)  b = Conv(wide, B, Bb)  l = LeakyRelu<alpha = 0.1>(b)
    u = Resize(l, "", twice)  s = Add(u, h1)  c = Conv(s, C)  m = Abs(c)  f = Add(m, far)  y = Sigmoid(f) }"""

# One rate takes another branch and another length, and one branch inside that needs loud data.
TWO_RATES = """(float[1,t] x, int64 rate, float[512,8] Wide, float[256,8] Narrow, float[8] Bw, float[8] Bn, float[8] Bl)
    => (float[1,8] y) <int64 usual = {16000}, float loud = {2000}> { c = Equal(rate, usual)  y = If(c) <
    then_branch = wide () => (float[1,8] p) { a = MatMul(x, Wide)  b = Add(a, Bw)  p = Elu<alpha = 0.5>(b) },
    else_branch = narrow () => (float[1,8] q) { d = MatMul(x, Narrow)  e = Add(d, Bn)
        top = ReduceMax<keepdims = 0>(x)  is_loud = Greater(top, loud)  q = If(is_loud) <
        then_branch = scaled () => (float[1,8] r) { r = Mul(e, Bl) },
        else_branch = plain () => (float[1,8] s) { s = LeakyRelu<alpha = 0.2>(e) }> }> }"""

ENCODER = """(int64[1,t] ids, float[12,8] E, float[40,8] P, float[8] G, float[8] Gb, float[8,8] Q, float[8] Qb)
    => (float[1,t,8] y) <int64[1] zero = {0}, float root = {2.83}> {
    words = Gather(E, ids)  length = Shape<start = 1>(ids)  places = Slice(P, zero, length)  e = Add(words, places)
    n = LayerNormalization(e, G, Gb)  m = MatMul(n, Q)  q = Add(m, Qb)  k = Transpose<perm = [0,2,1]>(n)
    s = MatMul(q, k)  d = Div(s, root)  w = Softmax(d)  a = MatMul(w, n)  y = Add(a, e) }"""


def noise(*shape, scale=1):
    return (RNG.standard_normal(shape) * scale).astype(np.float32)


CASES = {
    "detector": (DETECTOR, ["--deny", "HardSwish,LeakyRelu"], [{"x": noise(1, 3, 20, 28, scale=s)} for s in (1, 8)]),
    "two rates": (
        TWO_RATES,
        ["--deny", "Elu"],
        [
            {"x": noise(1, length, scale=scale), "rate": np.array(rate)}
            for rate, length, scale in ((16000, 512, 0.1), (8000, 256, 0.1), (8000, 256, 2000))
        ],
    ),
    "encoder": (ENCODER, ["--deny", "LayerNormalization,Softmax"], [{"ids": RNG.integers(0, 12, (1, 40))}]),
}


@pytest.mark.parametrize("case", CASES)
def test_every_mutant_that_matters_is_caught(tmp_path, case):
    text, flags, feeds = CASES[case]
    tally, missed = try_mutants(save_model(tmp_path / "model.onnx", text), flags, feeds, 30, tmp_path)
    assert not missed
    assert tally["caught"] >= 15
