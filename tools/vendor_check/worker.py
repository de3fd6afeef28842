"""A long-lived process for a vendor's software, which is slow to start and may crash or hang."""

import contextlib
import hashlib
import multiprocessing
import os
import pickle
import signal
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import onnx
from vendors import Answer, Run, Tensors


def serve(run: Run, pipe: Connection, folder: Path, seconds: float) -> None:
    os.chdir(folder)
    while True:
        model, tensors = pipe.recv()
        path, log = folder / "asked.onnx", folder / "vendor.log"
        path.write_bytes(model)
        with log.open("w") as stream:
            os.dup2(stream.fileno(), 1)
            os.dup2(stream.fileno(), 2)
        # This ends the process, and counts CPU time, so that a busy machine changes no answer.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            answer = run(path, tensors, log)
        except Exception as error:
            answer = Answer(refusal=" ".join(str(error).split())[-150:])
        pipe.send(answer)


class Worker:
    def __init__(self, run: Run, folder: Path, seconds: float) -> None:
        self.run, self.folder, self.seconds = run, folder, seconds
        self.process: Any = None

    def ask(self, model: onnx.ModelProto, tensors: Tensors) -> Answer:
        """Answers are kept in the folder, with the log of each refusal."""
        question = model.SerializeToString() + b"".join(data.tobytes() for data in tensors.values())
        file = self.folder / f"{hashlib.sha256(question).hexdigest()[:16]}.answer"
        if file.exists():
            answer: Answer = pickle.loads(file.read_bytes())
            return answer
        answer = self.ask_process(model, tensors)
        if answer.refusal:
            answer.log = (self.folder / "vendor.log").rename(file.with_suffix(".log"))
        file.write_bytes(pickle.dumps(answer))
        return answer

    def ask_process(self, model: onnx.ModelProto, tensors: Tensors) -> Answer:
        if self.process is None:
            self.pipe, other = multiprocessing.Pipe()
            arguments = (self.run, other, self.folder, self.seconds)
            self.process = multiprocessing.get_context("fork").Process(target=serve, args=arguments, daemon=True)
            self.process.start()
            other.close()
        self.pipe.send((model.SerializeToString(), tensors))
        with contextlib.suppress(EOFError):
            if self.pipe.poll(10 * self.seconds):
                answer: Answer = self.pipe.recv()
                return answer
        self.process.kill()
        self.process.join()
        hung, self.process = -self.process.exitcode in (signal.SIGPROF, signal.SIGKILL), None
        return Answer(refusal="out of time" if hung else "crashed")
