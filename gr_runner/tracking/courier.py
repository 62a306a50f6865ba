"""A process beside the command that does all its talking to MLflow.

Importing MLflow takes longer than a small job. The courier does it once, on another core, while the command and its
workers get on with the work. Without a courier, as in a program that calls `gr_runner.run`, each process talks itself.
"""

import contextlib
import os
import pickle
import select
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener, answer_challenge, deliver_challenge
from typing import NoReturn, TypeVar, cast

Returned = TypeVar("Returned")

_VARIABLE = "GR_RUNNER_COURIER"
"""Its name and key. Workers inherit them; on another machine they lead nowhere."""
_WAITING_CALLS = 256
_OWN_ERRORS = ("gr_runner", "builtins")

_starting: int | None = None
"""A pipe that the courier closes once it is ready."""


def start() -> None:
    """Call it first of all: it forks, which is safe only before there are threads."""
    global _starting
    if sys.platform != "linux":
        return
    name, key, parent = f"gr-runner-{os.urandom(8).hex()}", os.urandom(32), os.getpid()
    with contextlib.suppress(OSError), Listener(_address(name), backlog=_WAITING_CALLS) as listener:
        reading, writing = os.pipe()
        if os.fork() == 0:
            _live(listener, key, parent, writing)
        os.close(writing)
        _starting, os.environ[_VARIABLE] = reading, f"{name} {key.hex()}"


def is_starting() -> bool:
    """Whether a call would have to wait for it."""
    return _starting is not None and not select.select([_starting], [], [], 0)[0]


def call(function: Callable[..., Returned], *arguments: object) -> Returned:
    """In the courier if there is one, so the function, its arguments and its result must be plain and picklable."""
    if (connection := _connect()) is None:
        return function(*arguments)
    with connection:
        try:
            connection.send((function, arguments, dict(os.environ)))
            failure, result = connection.recv()
        except (EOFError, OSError):
            raise ConnectionError("The process that talks to MLflow has ended.") from None
    if isinstance(failure, tuple):
        kind, message = failure
        raise type(kind, (Exception,), {})(message)
    if failure is not None:
        raise failure
    return cast(Returned, result)


def _address(name: str) -> str:
    return f"\0{name}"  # In Linux's abstract namespace, a socket leaves no file behind.


def _connect() -> Connection | None:
    name, _, key = os.environ.get(_VARIABLE, "").partition(" ")
    with contextlib.suppress(OSError, EOFError, ValueError, AuthenticationError):
        return Client(_address(name), authkey=bytes.fromhex(key)) if key else None
    return None


def _live(listener: Listener, key: bytes, parent: int, readiness: int) -> NoReturn:
    try:
        for number in (signal.SIGINT, signal.SIGTERM):  # A job that is stopped still has its end to record.
            signal.signal(number, signal.SIG_IGN)
        null = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(null, stream)
        os.environ.pop(_VARIABLE, None)
        from gr_runner.tools.processes import end_with
        from gr_runner.tracking.store import import_mlflow

        end_with(parent)
        import_mlflow()
        os.close(readiness)
        while True:  # A thread for each call, so that one that hangs holds up no other.
            threading.Thread(target=_answer, args=(listener.accept(), key), daemon=True).start()
    finally:
        os._exit(0)


def _answer(connection: Connection, key: bytes) -> None:
    with connection, contextlib.suppress(OSError, EOFError, AuthenticationError):
        deliver_challenge(connection, key)
        answer_challenge(connection, key)
        function, arguments, environment = connection.recv()
        environment.pop(_VARIABLE, None)
        os.environ.update(dict(environment.items() - os.environ.items()))  # A job may have set credentials.
        try:
            reply = pickle.dumps((None, function(*arguments)))
        except Exception as error:
            is_own = type(error).__module__.partition(".")[0] in _OWN_ERRORS  # Unpickling MLflow's would import it.
            reply = pickle.dumps((error if is_own else (type(error).__name__, str(error)), None))
        connection.send_bytes(reply)
