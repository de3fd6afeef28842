"""A stand-in for a vendor's compiler: picky_compiler.py CONDITION MODEL.

It refuses a model if the Python expression CONDITION holds for any node, and logs each run to runs.log.
It reads protobuf by hand, because importing onnx would take most of the tests' time.
"""

import os
import struct
import sys
import time


def varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number - (number >> 63 << 64), at


def fields(data, wanted):
    at = 0
    while at < len(data):
        tag, at = varint(data, at)
        value, at = varint(data, at) if tag & 7 in (0, 2) else ({1: 8, 5: 4}[tag & 7], at)
        if tag & 7:
            value, at = data[at : at + value], at + value
        if tag >> 3 == wanted:
            yield value


def find(data, *path):
    found = [data]
    for number in path:
        found = [value for message in found for value in fields(message, number)]
    return found


def attribute(data):
    ints = [number for item in find(data, 8) for number in ([item] if isinstance(item, int) else item)]
    scalars = [struct.unpack("f", real)[0] for real in find(data, 2)] + find(data, 3) + find(data, 4)
    return scalars[0] if scalars else ints


def nodes_of(graph):
    described = [value for number in (11, 12, 13) for value in find(graph, number)]
    shapes = {find(value, 1)[0]: [find(dim, 1) for dim in find(value, 2, 1, 2, 1)] for value in described}
    makers = {name: find(node, 4)[0].decode() for node in find(graph, 1) for name in find(node, 2)}
    for node in find(graph, 1):
        tensors = [shapes.get(name, []) for name in find(node, 1) + find(node, 2)]
        yield {
            "op": find(node, 4)[0].decode(),
            "attributes": {find(item, 1)[0].decode(): attribute(item) for item in find(node, 5)},
            "after": [makers.get(name) for name in find(node, 1)],
            "rank": max(map(len, tensors)),
            "dynamic": any(not size for shape in tensors for size in shape),
        }
        for body in find(node, 5, 6):
            yield from nodes_of(body)


def hang():
    """A child of its own outlives it unless the whole group is killed."""
    os.fork()
    with open("hanging.log", "a") as log:
        print(os.getpid(), file=log)
    time.sleep(600)


def flood():
    for _ in range(500):
        sys.stdout.buffer.write(b"\x1b[2J\xff noise" * 10_000)
    return True


with open("runs.log", "a") as log:
    print(sys.argv[2], file=log)
with open(sys.argv[2], "rb") as file:
    model = file.read()
header = {"ir": find(model, 1)[0], "opset": find(model, 8, 2)[0], "crash": os.abort, "hang": hang, "flood": flood}
for node in nodes_of(find(model, 7)[0]):
    if eval(sys.argv[1], header | node):
        sys.exit("error: this will not do")
