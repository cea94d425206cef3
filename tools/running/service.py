"""A run as a well-behaved process: signals, descriptor limits and systemd's readiness and watchdog."""

import os
import resource
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from rppg_engine.engine import RunError
from rppg_engine.engine.runtime.memory import settle_process
from rppg_engine.engine.runtime.run import Run

PING_SECONDS = 1.0


class StoppedEarlyError(RunError):
    """A run on files was stopped before their end."""


def _interrupt(_: int) -> None:
    raise KeyboardInterrupt


def stop_on_signals(stop: Callable[[int], None] = _interrupt) -> None:
    """Have SIGINT, SIGTERM and SIGHUP call `stop`. By default they unwind the stack, so that clean-ups run."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda received, _: stop(received))


def execute(run: Run) -> None:
    """Execute `run`, which the signals stop in order."""
    received = set()

    def stop(number: int) -> None:
        received.add(number)
        run.stop()

    stop_on_signals(stop)
    # Each socket takes a descriptor, and the usual soft limit of 1024 is less than a hundred cameras need.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 14)), hard))
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        run.on_pass = _notifier(address)
    settle_process()
    run.execute()
    if signal.SIGHUP in received:
        # Its sender may have meant a reload, and a service manager starts again only what has failed.
        raise RunError("stopped by SIGHUP, which reloads nothing; the results so far are kept")
    if run.stopped and run.sources and not any(source.live for source in run.sources.values()):
        raise StoppedEarlyError("stopped before the end of the input; the results so far are kept")


def _notifier(address: str) -> Callable[[bool], None]:
    """Speaks sd_notify(3). The supervisor's own loop calls it, so the pings stop when supervision does."""
    ready, pinged = False, 0.0

    def notify(running: bool) -> None:
        nonlocal ready, pinged
        if (running and not ready) or (ready and time.monotonic() - pinged > PING_SECONDS):
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                state = b"WATCHDOG=1" if ready else b"READY=1"
                sender.sendto(state, socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
                ready, pinged = True, time.monotonic()

    return notify
