"""Pass bytes through a Python program in another process, where it has a GIL of its own."""

import contextlib
import contextvars
import fcntl
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import IO

PIPE_BYTES = 1 << 20  # the most that Linux allows by default


def widen(pipe: IO[bytes]) -> None:
    """Let a pipe hold more, if the system will. Its usual 64 kB make both ends wait often."""
    if hasattr(fcntl, "F_SETPIPE_SZ"):
        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _feed(data: Iterable[bytes], pipe: IO[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.writelines(data)


class ProgramError(Exception):
    """A program failed. The message is the last line that it wrote to stderr."""


class ProgramOutput(io.BufferedIOBase):
    """What the Python `code` writes when it is fed `data`. Closing this ends the program."""

    def __init__(self, code: str, arguments: list[str], data: Iterable[bytes]) -> None:
        self._stack = stack = contextlib.ExitStack()
        self._messages = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        program = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", "-c", code, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._messages,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        )
        assert program.stdin and program.stdout
        self._program, self._output = program, program.stdout
        feeder = stack.enter_context(ThreadPoolExecutor(1, "omicwb-feed"))
        stack.callback(program.kill)
        widen(program.stdin)
        widen(program.stdout)
        context = contextvars.copy_context()
        self._feeding = feeder.submit(context.run, _feed, data, program.stdin)

    def read(self, size: int | None = -1) -> bytes:
        """Read `size` bytes. At the end, raise any error of the data or the program."""
        block = self._output.read(-1 if size is None else size)
        if not block and size:
            self._feeding.result()
            if status := self._program.wait():
                self._messages.seek(0)
                lines = self._messages.read().decode(errors="replace").strip().splitlines()
                raise ProgramError(lines[-1] if lines else f"it ended with status {status}")
        return block

    def close(self) -> None:
        """End the program, and wait for it."""
        self._stack.close()
        super().close()
