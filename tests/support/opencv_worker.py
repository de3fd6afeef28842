"""Runs models in OpenCV, for a Python that has no onnx. Each line of input is [model, npz, outputs] in JSON.

The npz holds the inputs, and is replaced by the results. The answer is a line: empty, or the fault.
"""

import json
import os
import signal
import sys

import cv2
import numpy as np


def run(model, exchange, outputs):
    net = cv2.dnn.readNetFromONNX(model)
    given = dict(np.load(exchange))
    # A first run on other numbers shows up whatever a layer keeps between runs.
    for scale in (0.5, 1):
        for name, data in given.items():
            net.setInput(np.asarray(data * np.float32(scale)), name)
        results = net.forward(outputs)
    np.savez(exchange, *results)


for line in sys.stdin:
    # OpenCV crashes on some models, so each gets a process.
    if os.fork() == 0:
        signal.alarm(120)
        try:
            run(*json.loads(line))
            print(flush=True)
        except Exception as fault:
            print("refused:", *str(fault).split(), flush=True)
        os._exit(0)
    if status := os.wait()[1]:
        print(f"crashed with status {status}", flush=True)
