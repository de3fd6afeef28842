"""Writes decoder.onnx: a small language model with seeded weights, tied embeddings and a cache.

Its inputs and outputs are those that Hugging Face's Optimum exports.
"""

from typing import Literal

import numpy as np
import onnx
from onnx import numpy_helper

LAYERS, HEADS, WIDTH = 2, 2, 64
PAST = f"[batch_size,{HEADS},past_sequence_length,{WIDTH // HEADS}]"
TOTAL = '"past_sequence_length + sequence_length"'
SIZES = """
    past = Shape<start = 2, end = 3>(past_0_key)  new = Shape<start = 1>(input_ids)  total = Add(past, new)
    first = Squeeze(past)  end = Squeeze(total)  queries = Range(first, end, one)  keys = Range(zero, end, one)
    rows = Unsqueeze(queries, axis_1)  causal = LessOrEqual(keys, rows)"""
POSITIONS = {
    "input": "where = Gather(places, position_ids)",
    "table": "where = Slice(places, past, total)",
    "angles": "real = Cast<to = 1>(rows)  angles = MatMul(real, frequencies)  where = Sin(angles)",
}
MASK = "known = Cast<to = 9>(attention_mask)  spread = Unsqueeze(known, axes_1_2)  seen = And(causal, spread)"
LAYER = """
    normal{i} = LayerNormalization(x{i}, gain)
    q{i} = MatMul(normal{i}, wq{i})  qs{i} = Reshape(q{i}, by_head)  query{i} = Transpose<perm = [0,2,1,3]>(qs{i})
    k{i} = MatMul(normal{i}, wk{i})  ks{i} = Reshape(k{i}, by_head)  key{i} = Transpose<perm = [0,2,1,3]>(ks{i})
    v{i} = MatMul(normal{i}, wv{i})  vs{i} = Reshape(v{i}, by_head)  value{i} = Transpose<perm = [0,2,1,3]>(vs{i})
    present_{i}_key = Concat<axis = -2>(past_{i}_key, key{i})
    present_{i}_value = Concat<axis = -2>(past_{i}_value, value{i})
    columns{i} = Transpose<perm = [0,1,3,2]>(present_{i}_key)  raw{i} = MatMul(query{i}, columns{i})
    scores{i} = Add(raw{i}, bias)  shares{i} = Softmax(scores{i})  heads{i} = MatMul(shares{i}, present_{i}_value)
    back{i} = Transpose<perm = [0,2,1,3]>(heads{i})  joined{i} = Reshape(back{i}, by_token)
    out{i} = MatMul(joined{i}, wo{i})  x{j} = Add(x{i}, out{i})"""


def decoder(
    positions: Literal["input", "table", "angles"] = "input", masked: bool = True, words: int = 50_000
) -> onnx.ModelProto:
    """Without `position_ids`, the positions follow from the cache's length."""
    caches = [f"{i}_{kind}" for i in range(LAYERS) for kind in ("key", "value")]
    inputs = ["int64[batch_size,sequence_length] input_ids", *(f"float{PAST} past_{name}" for name in caches)]
    inputs += [f"int64[batch_size,{TOTAL}] attention_mask"] * masked
    inputs += ["int64[batch_size,sequence_length] position_ids"] * (positions == "input")
    outputs = [f"float{PAST.replace('past_sequence_length', TOTAL)} present_{name}" for name in caches]
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        decoder ({", ".join(inputs)}) => (float[batch_size,sequence_length,{words}] logits, {", ".join(outputs)})
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] axis_1 = {{1}}, int64[2] axes_1_2 = {{1,2}},
         int64[4] by_head = {{0,0,{HEADS},{WIDTH // HEADS}}}, int64[3] by_token = {{0,0,{WIDTH}}},
         float open = {{0}}, float closed = {{-10000}}> {{
        {SIZES}  {POSITIONS[positions]}  {MASK if masked else "seen = Identity(causal)"}
        bias = Where(seen, open, closed)  what = Gather(embedding, input_ids)  x0 = Add(what, where)
        {"".join(LAYER.format(i=i, j=i + 1) for i in range(LAYERS))}
        last = LayerNormalization(x{LAYERS}, gain)  tied = Transpose(embedding)  logits = MatMul(last, tied) }}""")

    rng = np.random.default_rng(0)
    weights = {"embedding": rng.normal(0, 0.1, (words, WIDTH)), "gain": np.ones(WIDTH)}
    weights |= {"places": rng.normal(0, 0.1, (128, WIDTH)), "frequencies": rng.uniform(0, 1, (1, WIDTH))}
    weights |= {f"w{kind}{i}": rng.normal(0, 0.1, (WIDTH, WIDTH)) for i in range(LAYERS) for kind in "qkvo"}
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items() if name in read
    )
    return model


if __name__ == "__main__":
    onnx.save(decoder(), "decoder.onnx")
