"""The networks that the mlpack tests convert, in ONNX's text format."""


def branching(opset, batch):
    """A skip from the input, squeeze-and-excite, split and shuffle, upsampling, two outputs and a final join."""
    split = "Split<axis = 1, split = [4, 4]>(gated)" if opset < 13 else "Split<axis = 1>(gated, halves)"
    clip = "Clip<min = 0.0, max = 6.0>(normal)" if opset < 11 else "Clip(normal, zero, six)"
    upsample = "Upsample(pooled, scales)" if opset < 10 else "Resize(pooled, , scales)"
    mean = "ReduceMean<axes = [2, 3]>(clipped)" if opset < 18 else "ReduceMean(clipped, spatial)"
    return f"""
        (float[{batch},3,8,6] x, float[8,3,3,3] Stem, float[8] Scale, float[8] Shift, float[8] Mean,
         float[8,8,1,1] Excite, float[4,1,3,3] Depthwise, float[3,8,1,1] Project, float[5,8] Head, float[5] Bias)
        => (float[{batch},5] scores, float[{batch},3,8,6] image)
        <float[8] variance = {{30, 20, 25, 40, 30, 20, 25, 40}}, float zero = {{0}}, float six = {{6}},
         int64[2] halves = {{4, 4}}, int64[2] spatial = {{2, 3}}, float[4] scales = {{1, 1, 2, 2}},
         int64[5] grouped = {{-1, 2, 4, 8, 6}}, int64[4] merged = {{-1, 8, 8, 6}}> {{
          stem = Conv<pads = [1, 1, 1, 1]>(x, Stem)
          normal = BatchNormalization(stem, Scale, Shift, Mean, variance)
          clipped = {clip}
          squeezed = {mean}
          excited = Conv(squeezed, Excite)
          gate = HardSigmoid<alpha = 0.16666667>(excited)
          gated = Mul(clipped, gate)
          left, right = {split}
          filtered = Conv<group = 4, pads = [1, 1, 1, 1]>(right, Depthwise)
          joined = Concat<axis = 1>(left, filtered)
          groups = Reshape(joined, grouped)
          swapped = Transpose<perm = [0, 2, 1, 3, 4]>(groups)
          shuffled = Reshape(swapped, merged)
          residual = Add(shuffled, clipped)
          pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(residual)
          features = GlobalAveragePool(pooled)
          flat = Flatten(features)
          scores = Gemm<transB = 1>(flat, Head, Bias)
          large = {upsample}
          projected = Conv(large, Project)
          image = Add(projected, x)
        }}"""


def after_weights(shape, outputs, nodes, weights="", constants="", batch="N"):
    """Nodes that read x, which has weights before it: their gradient shows whether the backward passes are right."""
    inputs = ", ".join(filter(None, [f"float[{batch},{shape}] samples", f"float[{shape}] Gain", weights]))
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    return f"({inputs}) => ({results}) {f'<{constants}>' if constants else ''} {{ x = Mul(samples, Gain) {nodes} }}"


def each(shape, calls, weights="", constants="", setup="", batch="N"):
    """One output per call."""
    names = [f"y{index}" for index in range(len(calls))]
    nodes = "\n".join(f"{name} = {call}" for name, call in zip(names, calls, strict=True))
    return after_weights(shape, " ".join(names), f"{setup}\n{nodes}", weights, constants, batch)


OPERATORS = {
    "convolutions": each(
        "4,8,7",
        [
            "Conv<strides = [2, 3], pads = [0, 1, 2, 0]>(x, Dense, Bias)",
            "Conv<group = 4, strides = [2, 2], pads = [1, 1, 1, 1]>(x, Depthwise)",
            "Conv<group = 4, strides = [2, 3]>(x, Depthwise)",
            'Conv<group = 2, strides = [2, 1], auto_pad = "SAME_LOWER">(x, Grouped, Bias)',
            "Conv<dilations = [2, 2], pads = [2, 2, 2, 2]>(x, Dense)",
            "Conv<strides = [2, 2]>(x, Point)",
            "ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>(x, Depthwise)",
        ],
        "float[6,4,3,2] Dense, float[6] Bias, float[4,1,3,3] Depthwise, float[6,2,3,3] Grouped, float[1,4,1,1] Point",
    ),
    "one_dimension": each(
        "3,9",
        [
            "Conv<strides = [2], pads = [2, 0]>(x, Kernel)",
            "MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x)",
            "AveragePool<kernel_shape = [3], pads = [1, 1]>(x)",
            "GlobalAveragePool(x)",
        ],
        "float[2,3,3] Kernel",
    ),
    "pools": each(
        "2,8,6",
        [
            "MaxPool<kernel_shape = [3, 2], strides = [2, 1]>(x)",
            "MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)",
            "MaxPool<kernel_shape = [2, 3], pads = [1, 0, 0, 2]>(x)",
            "AveragePool<kernel_shape = [3, 2], strides = [2, 3]>(x)",
            "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)",
            "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(x)",
            "AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)",
            "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1,"
            " count_include_pad = 1>(x)",
            "GlobalMaxPool(x)",
            *(f"Reduce{kind}<keepdims = 0>(x, axes)" for kind in ("Sum", "Mean", "Max", "Min")),
        ],
        constants="int64[2] axes = {1, -1}",
    ),
    "activations": each(
        "3,4",
        [
            *(f"{op}(x)" for op in ("Relu", "Sigmoid", "Tanh", "Softplus", "HardSwish", "HardSigmoid", "Mish", "Gelu")),
            *(f"{op}(x)" for op in ("Abs", "Cos", "Erf", "Exp", "Sin", "Neg", "Selu", "Softsign")),
            'Gelu<approximate = "tanh">(x)',
            "LeakyRelu<alpha = 0.1>(x)",
            "LeakyRelu<alpha = 2.5>(x)",
            "Elu<alpha = 0.5>(x)",
            "Clip(x, , half)",
            "Log(gate)",
            "Sqrt(gate)",
            "Mul(gate, x)",
            "Softmax<axis = 1>(x)",
            "LogSoftmax(x)",
            "Softmax(flat)",
        ],
        constants="float half = {0.5}",
        setup="gate = Sigmoid(x) flat = Flatten(x)",
    ),
    "arithmetic": each(
        "3,4,5",
        [
            *(
                f"{op}({a}, {b})"
                for op in ("Add", "Sub", "Mul", "Max", "Min")
                for a, b in (("x", "row"), ("Wide", "x"))
            ),
            "Add(x, x)",
            "Mul(x, x)",
            "Mul(row, column)",
            "Div(row, positive)",
            "Div(three, positive)",
            "Pow(x, three)",
            "Pow(positive, row)",
            "PRelu(x, Wide)",
            "Sum(x, positive, row)",
        ],
        "float[3,1,5] Wide",
        "int64[1] two = {2}, int64[1] last = {3}, float three = {3}",
        "row = ReduceMean(x, two) column = ReduceMean(x, last) gate = Sigmoid(x) positive = Add(gate, three)",
    ),
    "movement": each(
        "4,4,6",
        [
            "Concat<axis = 1>(x, positive, x)",
            "Concat<axis = 2>(positive, x)",
            "Concat<axis = -1>(x, positive)",
            "Slice(x, starts, ends, axes, steps)",
            "Transpose<perm = [0, 3, 1, 2]>(x)",
            "Gather<axis = 2>(x, positions)",
            "Pad(x, amounts, fill)",
            'Pad<mode = "reflect">(x, border)',
            "Tile(x, repeats)",
            "DepthToSpace<blocksize = 2>(x)",
            "SpaceToDepth<blocksize = 2>(x)",
            "Resize(x, , scales)",
            'Resize<mode = "linear">(x, , scales)',
            'Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , scales)',
        ],
        constants="""int64[2] starts = {1, -2}, int64[2] ends = {3, -100}, int64[2] axes = {1, 3},
            int64[2] steps = {1, -2}, int64[2,2] positions = {3, 0, -1, 1},
            int64[8] amounts = {0, 1, -1, 2, 0, 0, 2, -3},
            float fill = {1.5}, int64[8] border = {0, 0, 1, 2, 0, 0, 2, 1}, int64[4] repeats = {1, 2, 1, 3},
            float[4] scales = {1, 1, 2, 1.5}""",
        setup="positive = Sigmoid(x)",
    ),
    "products": each(
        "2,3,4",
        [
            "MatMul(x, Right)",
            "MatMul(Left, x)",
            "MatMul(x, swapped)",
            "MatMul(x, Stack)",
            "Gemm(flat, Dense)",
            "Gemm<alpha = 0.5, beta = 2.0>(flat, Dense, Bias)",
        ],
        "float[4,5] Right, float[5,3] Left, float[2,4,2] Stack, float[24,3] Dense, float[1,3] Bias",
        setup="swapped = Transpose<perm = [0, 1, 3, 2]>(x) flat = Flatten(x)",
    ),
    "norms": each(
        "4,3,5",
        [
            "LayerNormalization(x, Last, Last)",
            "InstanceNormalization(x, Scale, Shift)",
            "GroupNormalization<num_groups = 2>(x, Scale, Shift)",
            "LRN<size = 3, alpha = 0.5>(x)",
        ],
        "float[5] Last, float[4] Scale, float[4] Shift",
    ),
    # With a batch of one, nothing can mix samples, so axis 0 is free.
    "single_sample": each(
        "4,3,3",
        [
            "Squeeze(x)",
            "ReduceMean<keepdims = 0>(x)",
            "Concat<axis = 1>(Token, x)",
            "Conv(stacked, Kernel)",
            "Transpose(stacked)",
            "Softmax<axis = 0>(stacked)",
            "Gather(stacked, second)",
        ],
        "float[1,1,3,3] Token, float[2,4,2,2] Kernel",
        "int64 second = {1}",
        setup="positive = Sigmoid(x) stacked = Concat<axis = 0>(x, positive)",
        batch=1,
    ),
    "two_inputs": """(float[N,2,3] a, float[N,3] b, float[2,3] Gain) => (float[N,2,3] y, float[N,3] b)
        <int64[1] one = {1}> { row = Unsqueeze(b, one) scaled = Mul(a, Gain) y = Sub(scaled, row) }""",
}
