"""Seeded data for operators whose kernels in ONNX Runtime crash, hang or read other memory on bad integers."""

import pytest
from support import save_model

CONTRIB = {"com.microsoft": 1}
MODELS = {
    "RoiAlign": "(float[2,1,8,8] x, float[3,4] r, int64[3] i) => (float[3,1,1,1] y) { y = RoiAlign(x, r, i) }",
    "MaxUnpool": """(float[1,1,2,2] x, int64[1,1,2,2] i) => (float[1,1,4,4] y) {
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, i) }""",
    "STFT": '(float[1,32,1] x, int64 step, int64 length) => (float[1,F,B,2] y) { y = STFT(x, step, "", length) }',
    "Attention": """(float[2,5,8] x, float[8,24] W, float[24] Bias, int32[2] lengths) => (float[2,5,8] y) {
        y = com.microsoft.Attention<num_heads = 2>(x, W, Bias, lengths) }""",
    "MultiHeadAttention": """(float[2,5,8] x, int32[2] lengths) => (float[2,5,8] y) {
        y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", lengths) }""",
    "Attention with a summed mask": """(float[2,5,8] x, float[8,24] W, float[24] Bias, int64[2,5] mask)
        => (float[2,5,8] y) <int64[1] one = {1}> {
        narrow = Cast<to = 6>(mask)  lengths = ReduceSum<keepdims = 0>(narrow, one)
        y = com.microsoft.Attention<num_heads = 2>(x, W, Bias, lengths) }""",
    "GroupQueryAttention with its lengths": """(float[1,3,32] q, float[1,3,16] k, float[1,1,1,16] past,
        int32[1] last, int32 total) => (float[1,3,32] y, float[1,1,4,16] keys, float[1,1,4,16] values) {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            q, k, k, past, past, last, total) }""",
    # Most masks give a length that is shorter than the three new tokens.
    "GroupQueryAttention": """(float[1,3,32] q, float[1,3,16] k, float[1,1,1,16] past, int64[1,4] mask)
        => (float[1,3,32] y, float[1,1,4,16] keys, float[1,1,4,16] values) <int64[1] one = {1}, int32 total = {4}> {
        length = ReduceSum<keepdims = 0>(mask, one)  last = Sub(length, one)  narrow = Cast<to = 6>(last)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            q, k, k, past, past, narrow, total) }""",
}


@pytest.mark.parametrize("op", MODELS)
def test_seeded_integers_suit_the_kernel(onnxfit, tmp_path, op):
    path = save_model(tmp_path / "model.onnx", MODELS[op], domains=CONTRIB)
    assert "Verified" in onnxfit("fit", path, "-o", "out").stdout


@pytest.mark.parametrize(
    ("positions", "node"),
    [
        ("int64[2,3] p", "RotaryEmbedding(x, Cos, Sin, p)"),
        ("int64[2,3] p", "com.microsoft.RotaryEmbedding(x, p, Cos, Sin)"),
        ("int64[1] p", "com.microsoft.RotaryEmbedding(x, p, Cos, Sin)"),
    ],
)
def test_seeded_positions_stay_inside_the_rotary_cache(onnxfit, tmp_path, positions, node):
    text = f"(float[2,2,3,4] x, {positions}, float[5,2] Cos, float[5,2] Sin) => (float[2,2,3,4] y) {{ y = {node} }}"
    path = save_model(tmp_path / "model.onnx", text, opset=23, domains=CONTRIB)
    assert (
        "Verified"
        in onnxfit("fit", path, "--deny", "RotaryEmbedding,com.microsoft:RotaryEmbedding", "-o", "out").stdout
    )
