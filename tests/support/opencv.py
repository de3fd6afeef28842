"""Runs a fitted folder with its device stages in the real OpenCV."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from support import read_plan, run_ort


class OpenCV:
    def __init__(self, *python):
        command = [*python, Path(__file__).with_name("opencv_worker.py")]
        quiet = os.environ | {"OPENCV_LOG_LEVEL": "SILENT", "OPENCV_FOR_THREADS_NUM": "1"}
        self.worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=quiet)

    def close(self):
        self.worker.communicate()

    def run(self, path, tensors):
        graph = onnx.load(path).graph
        weights = {tensor.name for tensor in graph.initializer}
        exchange = path.with_suffix(".npz")
        np.savez(exchange, **{value.name: tensors[value.name] for value in graph.input if value.name not in weights})
        names = [value.name for value in graph.output]
        print(json.dumps([str(path), str(exchange), names]), file=self.worker.stdin, flush=True)
        answer = self.worker.stdout.readline()
        assert answer == "\n", answer or "the worker ended"
        # OpenCV has no vectors or scalars.
        shapes = [[dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in graph.output]
        results = zip(names, np.load(exchange).values(), shapes, strict=True)
        return {name: data if len(shape) > 1 else data.reshape(shape) for name, data, shape in results}

    def run_stages(self, folder, inputs):
        tensors = dict(inputs)
        for stage in read_plan(folder)["stages"]:
            tensors |= (self.run if stage["place"] == "device" else run_ort)(folder / stage["file"], tensors)
        return tensors
