"""Time us beside the peers, and check every answer before a time counts."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

REPEATS = 3
PATIENCE = 2.0  # a peer is stopped once a run takes this many times the fastest peer's time


class MissingPeerError(Exception):
    """A peer is not installed."""


@dataclass
class Timed:
    """An answer whose solver measured its own time, as R does."""

    answer: object
    seconds: float


@dataclass
class Peer:
    """`run(tol, threads)` gives an answer. `tols` run from the loosest to the tightest."""

    name: str
    run: Callable
    tols: Sequence = (None,)
    threads: Sequence = (None,)
    start_up: float = 8.0
    """Seconds that a run may spend before its timing starts."""


@dataclass
class Contest:
    """`score(answer)` is an array in which lower is better. Answers match within `margin`."""

    ours: Callable
    peers: list[Peer]
    score: Callable
    margin: float = 1e-6
    scores: list = field(default_factory=list)

    def matches(self, score):
        return bool(np.all(score - np.min(self.scores, axis=0) <= self.margin))


def timed(run):
    start = time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - start
    return answer if isinstance(answer, Timed) else Timed(answer, seconds)


def best_time(run, score, limit=None, enough=lambda score: True, start_up=8.0):
    """Give the best warm time and the score, from a process of its own; or None past `limit`."""

    def work(pipe):
        try:
            for repeat in range(REPEATS + 1):
                result, start = timed(run), time.perf_counter()
                while repeat == 0 and result.seconds < 0.05 and time.perf_counter() < start + 0.3:
                    run()  # one quick call is not enough to warm a new process
                with threadpool_limits(1):  # idle BLAS threads would spin into the next run
                    pipe.send((result.seconds, score(result.answer)))
        except (ImportError, MissingPeerError):
            pipe.send(None)

    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
    child.start()
    theirs.close()
    times, value = [], None
    try:
        # A run of many seconds is not repeated: warming up makes no difference to it.
        while len(times) <= REPEATS and (not times or (min(times) < 20 and enough(value))):
            if not ours.poll(None if limit is None else limit + start_up):
                return None
            message = ours.recv()
            if message is None:
                raise MissingPeerError
            times.append(message[0])
            value = message[1]
            if limit is not None and min(times) > limit and (len(times) > 1 or limit > 1):
                break
    finally:
        for each in psutil.Process(child.pid).children(recursive=True):  # R would run on
            with suppress(psutil.Error):
                each.kill()
        child.kill()
        child.join()
    return min(times), value


def race_peer(contest, peer, limit):
    """Give the peer's time at its loosest matching tolerance, and a note for the table."""
    for tol in peer.tols:
        times = []
        for threads in peer.threads:
            result = best_time(
                lambda tol=tol, threads=threads: peer.run(tol, threads),
                contest.score,
                limit,
                contest.matches,
                peer.start_up,
            )
            if result is None:
                continue
            contest.scores.append(result[1])
            if not contest.matches(result[1]):
                if limit is not None and result[0] > limit + min(limit, 2):
                    return None, f"over {limit:.3g} s"
                break
            times.append(result[0])
        else:
            if not times:
                return None, f"over {limit:.3g} s"
            return min(times), f"{min(times):.3g} s" + (f" (tol {tol:g})" if tol else "")
    return None, "never matched"


def race(contest, lead=None):
    """Give our time, the fastest matching peer's name and time, and a note on each peer.

    With a `lead`, a peer is stopped once it is that many times slower than we are.
    """
    seconds, score = best_time(contest.ours, contest.score)
    contest.scores.append(score)
    fastest, notes = (None, None), []
    for peer in contest.peers:
        try:
            found, note = race_peer(
                contest, peer, PATIENCE * fastest[1] if fastest[1] else lead and lead * seconds
            )
        except MissingPeerError:
            found, note = None, "not run"
        notes.append(f"{peer.name} {note}")
        if found is not None and (fastest[1] is None or found < fastest[1]):
            fastest = (peer.name, found)
    if not contest.matches(score):
        raise AssertionError("A peer found a better answer than ours, so our time does not count.")
    return seconds, *fastest, notes
