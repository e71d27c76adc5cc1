"""A process that runs calculators.

It starts from this module alone, where multiprocessing would import the user's script again, and it ends when its
connection closes, so it cannot outlive a parent that was killed.
"""

import os
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from targets.columns import Column
from targets.compiling import uncollected
from targets.errors import TargetsError
from targets.execution.invocation import Outputs, Routine, invoke, prepared, versions
from targets.execution.results import UnusableResultError

_START = "import sys; sys.path[:] = sys.argv[2:]; from targets.execution.child import serve; serve(int(sys.argv[1]))"
_SCALAR = re.compile("truth value of an array|arrays can be converted to Python scalars")
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class BatchError(Exception):
    """Its message continues "the calculator ...", and its notes hold the traceback."""


def run_batch(routine: Routine, inputs: list[Column]) -> tuple[Outputs, float]:
    """The outputs and the seconds that they took."""
    try:
        started = time.perf_counter()
        return invoke(routine, inputs), time.perf_counter() - started
    except UnusableResultError as error:
        raise BatchError(str(error)) from None
    except TargetsError as error:
        raise BatchError(f"was stopped: {error}") from None
    except (Exception, SystemExit) as error:
        cure = "; its arguments are arrays, so use NumPy's functions, and np.where for `if`" * bool(
            _SCALAR.search(str(error))
        )
        raise BatchError(f"raised {type(error).__name__}: {error}{cure}") from error


class Child:
    def __init__(self) -> None:
        self.ready_for: set[Routine] = set()
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_ONE_THREAD | dict(os.environ),
                process_group=0,  # Ctrl-C is for the parent to handle
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(
        self, routine: Routine, inputs: list[Column] | None, cancelled: Callable[[], bool]
    ) -> tuple[Outputs, float]:
        """Without inputs, it only loads the routine's code."""
        try:
            self._connection.send((routine, inputs, versions(routine.software), os.getcwd(), dict(os.environ)))
            while not self._connection.poll(0.1):
                if cancelled():
                    self.stop()
                    raise CancelledError
            reply: tuple[Outputs, float] | BatchError = self._connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise BatchError(f"ended its process, with status {self._process.returncode}") from None
        if isinstance(reply, BatchError):
            raise reply
        return reply

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def __del__(self) -> None:
        if hasattr(self, "_process"):
            self.stop()


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    try:
        while True:
            routine, inputs, expected, folder, environment = connection.recv()
            os.chdir(folder)
            for name in os.environ.keys() - environment.keys() - _ONE_THREAD.keys():
                del os.environ[name]
            os.environ.update(environment)
            connection.send(_reply(routine, inputs, expected))
    except (EOFError, OSError):
        return


def _reply(
    routine: Routine, inputs: list[Column] | None, expected: dict[str, str]
) -> tuple[Outputs, float] | BatchError:
    try:
        if inputs is not None:
            return run_batch(routine, inputs)
        if versions(routine.software) != expected:
            return BatchError("would run with libraries that were upgraded since this program started")
        with uncollected():
            prepared(routine)
        return {}, 0.0
    except Exception as error:
        failure = BatchError(str(error))
        if error.__cause__:
            failure.add_note("".join(traceback.format_exception(error.__cause__)))
        return failure
    finally:
        for stream in (sys.stdout, sys.stderr):
            if stream:
                stream.flush()  # what the calculator printed; this process ends by being killed
