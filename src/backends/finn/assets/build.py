"""Builds device.onnx with FINN, as config.json says. Written by onnxfit.

Run it in FINN's environment. From a clone of FINN, `./run-docker.sh build_custom THIS_FOLDER` does that.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def main() -> int:
    os.chdir(Path(__file__).resolve().parent)
    if find_spec("finn.interface"):
        # finn-plus must be started through its own command.
        from finn.interface.run_finn import build

        return int(build(["config.json", "device.onnx"]))

    import onnxfit_steps
    from finn.builder.build_dataflow import build_dataflow_cfg
    from finn.builder.build_dataflow_config import DataflowBuildConfig

    config = DataflowBuildConfig.from_json(Path("config.json").read_text())
    own_steps = {"onnxfit_steps.step_convert_to_hw": onnxfit_steps.step_convert_to_hw}
    config.steps = [own_steps.get(step, step) for step in config.steps]
    return int(build_dataflow_cfg("device.onnx", config) != 0)


if __name__ == "__main__":
    sys.exit(main())
