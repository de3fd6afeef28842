"""Steps for random graphs that put layers side by side which a runtime might fuse, or that share constants."""

import numpy as np
from random_graphs import STEPS, activation, product, window

FUSABLE_STEPS = [*STEPS, activation, product, window, window]


def step(function):
    FUSABLE_STEPS.append(function)
    return function


def alike(s, shape):
    return s.pick(name for name, other in s.shapes.items() if other == shape)


def positive(s, x):
    return s.op("Add", s.op("Abs", x), s.constant(0.5, np.float32))


def thinned(s, shape):
    return [size if s.rng.random() < 0.5 else 1 for size in shape][s.pick(range(len(shape) + 1)) :]


def weights(s, shape):
    """Positive, and often those that an earlier node has."""
    known = [w.name for w in s.weights if list(w.dims) == shape and w.name in s.positive_weights]
    if known and s.rng.random() < 0.6:
        return s.pick(known)
    s.positive_weights.append(s.constant(s.rng.uniform(0.5, 1.5, shape), np.float32))
    return s.positive_weights[-1]


@step
def affine(s, x, shape):
    for _ in range(s.pick([1, 2, 3])):
        op, constant = s.pick(["Add", "Sub", "Mul", "Div"]), weights(s, s.pick([[], thinned(s, shape)]))
        x = s.op(op, x, constant) if op == "Div" or s.rng.random() < 0.7 else s.op(op, constant, x)
    return x


FUSABLE_STEPS += [affine, affine]


@step
def power(s, x, shape):
    if s.rng.random() < 0.3:
        return s.op("Div", weights(s, s.pick([[], thinned(s, shape)])), positive(s, x))
    return s.op("Pow", positive(s, x), s.constant(s.pick([2, 0.5, -1, 1.3]), np.float32))


@step
def broadcast(s, x, shape):
    axes = [axis for axis in range(len(shape)) if s.rng.random() < 0.5] or [0]
    other = s.op(s.pick(["ReduceMean", "ReduceL2", "ReduceMax"]), alike(s, shape), s.constant(axes))
    op = s.pick(["Add", "Sub", "Mul", "Div", "Max"])
    return s.op(op, x, positive(s, other)) if op == "Div" else s.op(op, *[x, other][:: s.pick([1, -1])])


@step
def attention(s, x, shape):
    if len(shape) < 2:
        raise ValueError(shape)
    order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    return s.op("MatMul", x, s.op("Transpose", s.op("Tanh", alike(s, shape)), perm=order))


@step
def gate(s, x, shape):
    other = alike(s, shape)
    kind = s.pick(range(6))
    if kind == 0:
        return s.op("Mul", x, s.op("HardSigmoid", other, alpha=1 / 6, beta=0.5))
    if kind == 1:
        return s.op("Mul", x, s.op("Tanh", s.op("Softplus", other)))
    if kind == 2:
        return s.op("Mul", x, s.op("Elu", s.op("Div", other, weights(s, []))))
    if kind == 3:
        return s.op("Mul", x, s.op("Sigmoid", other))
    axis = s.constant([s.axis(shape)])
    if kind == 4:
        return s.op("Div", x, s.op("ReduceL2", positive(s, other), axis))
    return s.op("Div", s.op("Exp", s.op("Tanh", x)), s.op("ReduceSum", s.op("Exp", s.op("Sin", other)), axis))


@step
def by_channel(s, x, shape):
    if len(shape) < 3:
        raise ValueError(shape)
    if s.rng.random() < 0.5:
        return s.op("PRelu", x, weights(s, [shape[1]] + [1] * (len(shape) - 2)))
    return s.op("InstanceNormalization", x, weights(s, [shape[1]]), weights(s, [shape[1]]), epsilon=0.1)


@step
def join(s, x, shape):
    parts = [x, *(s.pick([alike(s, shape), weights(s, shape), s.op("Neg", x)]) for _ in range(s.pick([1, 2])))]
    return s.op("Concat", *s.rng.permutation(parts), axis=s.pick([0, 1, -1]))


@step
def any_window(s, x, shape):
    if len(shape) not in (3, 4, 5):
        raise ValueError(shape)
    sizes = shape[2:]
    kernel = [min(size, s.pick([1, 2, 3, 3])) for size in sizes]
    attributes = {"kernel_shape": kernel, "strides": [s.pick([1, 1, 2, 3]) for _ in sizes]}
    if s.rng.random() < 0.2:
        attributes |= {
            "auto_pad": s.pick(["SAME_UPPER", "SAME_LOWER"]),
            "strides": [s.pick([1, min(kernel)])] * len(sizes),
        }
    else:
        attributes["pads"] = [s.pick(range(k)) for k in kernel * 2]
    kind = s.pick(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if kind == "AveragePool":
        attributes["count_include_pad"] = s.pick([0, 1])
    if kind.endswith("Pool"):
        return s.op(kind, x, **attributes)
    group = s.pick([1, shape[1]])
    channels = (shape[1], shape[1] // group)
    return s.op(kind, x, s.normal(*channels, *kernel), weights(s, [shape[1]]), group=group, **attributes)
