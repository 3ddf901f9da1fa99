"""The reading process, which fetches, decodes and joins the next records while the daemon scores the last ones.

It sends each poll's arrivals, and is held up once the daemon stops taking them. It stores no position: each poll brings
its own, for the checkpoint that holds its records. So what it has read ahead may be lost at any moment.
"""

import logging
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from traceback import format_exception
from typing import NamedTuple

from hullwatch.errors import HullwatchError
from hullwatch.service.channel import GONE, Channel, Message
from hullwatch.service.child import Child, join_daemon
from hullwatch.service.tuning import Sweeper, tune_for_scoring
from hullwatch.transport.intake import TRICKLE, Arrivals, InputState, Intake

POLL_SECONDS = 0.3
BATCH_CONNECTIONS, BATCH_RECORDS, NEXT_POLL_SECONDS = 5000, 15_000, 0.005
"""Polls that wait are taken together up to either size, since much of a batch's cost is fixed."""
POLLS_AHEAD = 5
"""So that reading goes on through a checkpoint."""
NICENESS = 5
"""Where cores are few, the loop comes first, and reading catches up while a checkpoint uses only one."""
PAUSED_POLL_SECONDS = 1
"""During a pause, what was read ahead is taken no faster than one poll in so long."""
SILENCE_SECONDS = 300
"""A process that sends nothing for so long hangs. Taking over a large site is the longest that it may be busy."""
STALL_SECONDS = 15
"""After so long a silent process makes the daemon unready, and one that is halfway through a message hangs."""
STOP_SECONDS = 15

log = logging.getLogger(__name__)


class Saved(NamedTuple):
    polls: int
    is_done: bool


class Pause(NamedTuple):
    is_on: bool


Opener = Callable[[], AbstractContextManager[Intake]]
"""It must be picklable."""
Order = Opener | Saved | Pause | None
"""None ends the process."""


class Reader:
    """The daemon's end. It stands in for the process's `Intake`."""

    def __init__(self, opener: Opener) -> None:
        self._opener, self._unsaved, self._last_records = opener, 0, 0.0
        self._child: Child | None
        self._channel: Channel
        self._paused: bool | None = None
        """As the process was last told. None until the first poll."""
        self._start()

    def poll(self, timeout: float, *, paused: bool) -> list[Arrivals]:
        if self._child is None:
            if self._unsaved:  # The next process resumes from the checkpoint.
                time.sleep(timeout)
                return []
            self._start()
        polls: list[Arrivals] = []
        try:
            if self._paused is None:
                self._heard = time.monotonic()
                self._channel.send(Message(self._opener))
            if self._paused != paused:
                self._paused = paused
                self._channel.send(Message(Pause(paused)))
            if paused and time.monotonic() < self._last_records + PAUSED_POLL_SECONDS:
                time.sleep(timeout)
                return []
            while _has_room(polls) and self._channel.poll(timeout):
                polls += self._receive()
                if polls:  # Only in a backlog is the next one worth waiting for.
                    in_backlog = polls[-1].state.lags and len(polls[-1]) >= TRICKLE
                    timeout = NEXT_POLL_SECONDS if in_backlog else 0
            if (silence := time.monotonic() - self._heard) > SILENCE_SECONDS:
                raise TimeoutError
            if silence > STALL_SECONDS:
                polls.append(Arrivals(InputState(trouble="waiting for the reading process")))
        except GONE as error:
            polls.append(Arrivals(InputState(trouble="starting the reading process again")))
            self._give_up(error)
        self._unsaved += sum(each.progress is not None for each in polls)
        return polls

    def saved(self, polls: int, *, is_done: bool) -> None:
        self._unsaved -= polls
        if self._paused is not None:
            try:
                self._channel.send(Message(Saved(polls, is_done)))
            except BlockingIOError as error:
                self._give_up(error)
            except GONE:
                pass  # The next poll finds that out, after it has read why.

    def close(self) -> None:
        """Let it commit the last checkpoint and leave its group."""
        if self._child:
            deadline = time.monotonic() + STOP_SECONDS * (self._paused is not None)
            with suppress(*GONE):
                self._channel.send(Message(None))
                while (left := deadline - time.monotonic()) > 0 and self._channel.poll(left):
                    try:
                        self._receive()
                    except (HullwatchError, RuntimeError) as error:  # The daemon may be ending with another.
                        log.error("%s", error)
            self._child.end()
            self._child = None

    def _start(self) -> None:
        """It loads its libraries at once, but reads only from the first poll on."""
        self._child = Child("hullwatch.service.scoring.inputs", niceness=NICENESS)
        self._channel = self._child.channel
        self._channel.limit_stalls(STALL_SECONDS)
        self._heard = time.monotonic()

    def _receive(self) -> list[Arrivals]:
        message, self._heard = self._channel.recv(), time.monotonic()
        if isinstance(message, Exception):
            raise message
        if isinstance(message, logging.LogRecord):
            logging.getLogger(message.name).handle(message)
            return []
        self._last_records = self._heard if len(message) else self._last_records
        return [message]

    def _give_up(self, error: Exception) -> None:
        ending, self._child, self._paused = self._child and self._child.end(), None, None
        if isinstance(error, TimeoutError | BlockingIOError):
            ending = "did not answer, and was ended"
        log.warning("The reading process %s. Another goes on from the last record that was scored.", ending)


def _has_room(polls: list[Arrivals]) -> bool:
    connections = sum(counts.records for each in polls for counts in each.streams.values())
    return connections < BATCH_CONNECTIONS and sum(map(len, polls)) < BATCH_RECORDS


def read() -> None:
    orders, logged = SimpleQueue[Order](), SimpleQueue[object]()
    daemon = join_daemon(orders.put, POLLS_AHEAD)

    def send(message: object) -> None:
        while not logged.empty():
            daemon.send(logged.get())
        daemon.send(message)

    def end_with(message: object) -> None:
        send(message)
        daemon.flush()

    # Another process would fail on the same record, so the daemon must end with this one.
    sys.excepthook = lambda kind, error, frames: end_with(RuntimeError("".join(format_exception(error))))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to all, and the last commit is still to come.
    logging.getLogger().addHandler(QueueHandler(logged))
    logging.getLogger("hullwatch").setLevel(logging.INFO)
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
    try:
        if callable(opener := orders.get()):
            with opener() as intake:
                _serve(intake, orders, send)
            end_with(Arrivals(InputState(trouble="stopping")))  # With what was logged on the way out.
    except HullwatchError as error:
        end_with(error)


def _serve(intake: Intake, orders: SimpleQueue[Order], send: Callable[[object], None]) -> None:
    tune_for_scoring()
    sweeper, paused = Sweeper(), False
    while True:
        while not orders.empty():
            match orders.get():
                case Saved(polls, is_done):
                    intake.saved(polls, is_done=is_done)
                case Pause(is_on):
                    paused = is_on
                case _:
                    return
        sweeper.step()
        for arrivals in intake.poll(POLL_SECONDS / (10 if paused else 1), paused=paused):
            send(arrivals)
