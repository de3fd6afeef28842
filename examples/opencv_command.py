"""OpenCV's DNN module as a command for `onnxfit fit --confirm` and `onnxfit probe`.

    python3 opencv_command.py {}                      loads the model
    python3 opencv_command.py {} {inputs}             also runs it
    python3 opencv_command.py {} {inputs} {outputs}   also has its results checked

It needs only cv2 and NumPy. An exception or a crash is a refusal.
"""

import sys

import cv2  # type: ignore[import-not-found]
import numpy as np


class Blob(np.ndarray):
    """Without this, cv2 takes the last axis of a 3-D array for an image's channels."""

    wrap_channels = False


def main(model: str, inputs: str | None = None, outputs: str | None = None) -> None:
    net = cv2.dnn.readNetFromONNX(model)
    if inputs is None:
        return
    cv2._registerMatType(Blob)
    for name, array in np.load(inputs).items():
        net.setInput(array.view(Blob), name)
    names = net.getUnconnectedOutLayersNames()
    results = dict(zip(names, net.forward(names), strict=True))
    if outputs is not None:
        np.savez(outputs, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
