"""ONNX Runtime runs in a process of its own, so that nothing it does takes the caller down."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import ONNXFIT, ROOT, save_model

# The sample of size 1 leaves TopK nothing to choose from.
ALL_BUT_THE_FIRST = """(float[n,3] x) => (float[m,1] y) <int64[1] a = {1}, int64[1] e = {999}> {
    s = Slice(x, a, e)  y, i = TopK(s, a) }"""
FOLDED_EMPTY_TOP_K = """(float[2] x) => (float[2] y, float[0,1] v) <float[0,3] c = {}, int64[1] k = {1}> {
    v, i = TopK(c, k)  y = Relu(x) }"""
ENDLESS = """(float[2] x) => (float[2] y) <bool go = {1}> { y = Loop("", go, x)
    <body = g (int64 i, bool on, float[2] a) => (bool more, float[2] b) { more = Identity(on)  b = Neg(a) }> }"""


def run_python(program, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python")}
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=folder, env=environment, stdout=subprocess.PIPE
    ) as python:
        crash_workers(python)
        assert python.returncode == 0
        return python.stdout.read().decode()


def children(pid):
    return [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def crash_workers(parent):
    """Crashes each worker that is stuck in ENDLESS. No model can be relied on to crash every release."""

    def has_ended():
        with contextlib.suppress(OSError):
            for worker in children(parent.pid):
                ticks = int(Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()[11])
                if ticks > os.sysconf("SC_CLK_TCK") / 2:
                    os.kill(worker, signal.SIGSEGV)
        return parent.poll() is not None

    wait_until(has_ended)


def test_a_crash_on_the_users_sample_is_an_error(tmp_path):
    path = save_model(tmp_path / "model.onnx", ENDLESS)
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    words = [ONNXFIT, "fit", path, "--input", "x.npy", "-o", "out"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as command:
        crash_workers(command)
        assert command.returncode == 2 and "ONNX Runtime crashed" in command.stderr.read()
    assert not (tmp_path / "out").exists()


def test_python_outlives_crashes(tmp_path):
    for name, text in {"endless": ENDLESS, "top": ALL_BUT_THE_FIRST, "folded": FOLDED_EMPTY_TOP_K}.items():
        save_model(tmp_path / f"{name}.onnx", text)
    program = """
import numpy, onnxfit, os
print(onnxfit.fit("top.onnx", "top").verification.status)
print(onnxfit.fit("folded.onnx", "folded", verify=False).ok)
try:
    onnxfit.fit("endless.onnx", "endless", inputs={"x": numpy.ones(2, "f")})
except onnxfit.Error as error:
    print(error)
print("children:", repr(open(f"/proc/self/task/{os.getpid()}/children").read()))
"""
    top, folded, endless, left = run_python(program, tmp_path).splitlines()
    assert (top, folded, left) == ("matches", "True", "children: ''")
    assert "ONNX Runtime crashed" in endless


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_an_endless_run_and_its_process(tmp_path, number):
    path = save_model(tmp_path / "model.onnx", ENDLESS)
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    with subprocess.Popen([ONNXFIT, "fit", path, "--input", "x.npy", "-o", "out"], cwd=tmp_path) as command:
        wait_until(lambda: children(command.pid))
        [worker] = children(command.pid)
        time.sleep(0.3)
        command.send_signal(number)
        assert command.wait(60) == -number
    wait_until(lambda: not is_running(worker))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("megabytes", [100, 250, 500])
def test_running_out_of_memory_is_an_error(onnxfit, tmp_path, megabytes):
    text = "(float[8] x) => (float[1,1] y) <int64[2] s = {20000000, 8}> { e = Expand(x, s)  y = ReduceMax(e) }"
    path = save_model(tmp_path / "model.onnx", text)

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))

    done = onnxfit("fit", path, "-o", "out", status=2, preexec_fn=limit)
    assert "out of memory" in done.stderr or "cannot start ONNX Runtime" in done.stderr
    assert not (tmp_path / "out").exists()
