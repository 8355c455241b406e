"""`python -m MODULE` without the imports, which take longer than a tiny study's jobs do.

A server imports the large libraries once, and forks for each call. A shell script stands in for the
interpreter. None of misrank is imported ahead, so a test can run an edited copy of it.
"""

import json
import os
import socket
import sys

_LIBRARIES = "h5py matplotlib.figure pandas pydantic snakemake.cli snakemake.workflow torch._dynamo"
_LIBRARIES += " filelock pydantic.main rich.table scipy.stats"


def start(folder):
    """The server, which ends when its input is closed, and the stand-in interpreter."""
    import shlex
    import subprocess

    python = folder / "python"
    call = shlex.join([sys.executable, "-IS", __file__, "call", str(folder / "socket")])
    python.write_text(f'#!/bin/sh\nexec {call} "$@"\n')
    python.chmod(0o700)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", __file__, "serve", folder], **pipes)
    assert server.stdout.readline() == b"ready\n"
    return server, python


def serve(folder):
    import gc
    import importlib
    import select

    for name in _LIBRARIES.split():
        importlib.import_module(name)
    _first_calls()
    gc.freeze()
    listener = socket.create_server(f"{folder}/socket", family=socket.AF_UNIX)
    print("ready", flush=True)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                sys.executable = f"{folder}/python"
                _answer(connection)


def _first_calls():
    """They load plugins and fonts."""
    import io

    from matplotlib.figure import Figure
    from snakemake.cli import get_argument_parser

    get_argument_parser()
    figure = Figure(layout="constrained")
    figure.subplots().plot([0, 1], label="a")
    figure.legend()
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")


def _answer(connection):
    import runpy
    import traceback

    for stream, file in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(file, stream)
    folder, environment, (_, module, *arguments) = json.loads(connection.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:], status = arguments, 0
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if isinstance(status := end.code or 0, str):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    connection.sendall(bytes([status]))
    os._exit(0)


def call(address, *arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        request = [os.path.realpath("."), dict(os.environ), arguments]
        connection.sendall(json.dumps(request).encode() + b"\n")
        sys.exit((connection.recv(1) or [1])[0])


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
