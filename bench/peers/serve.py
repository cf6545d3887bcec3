"""The peers' side of the conversation with bench/peer.go.

A peer answers each line of JSON on standard input with one on standard output. A request names a
workload, its sizes and a mode, and says how many calls to time. A step keeps its state between requests.
"""

import argparse
import gc
import json
import math
import os
import signal
import sys
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from formula import Floats, sample

Step = Callable[[], Any]


class Unavailable(Exception):
    """The device has no such mode, which is not a failure."""


class Peer(ABC):
    """Another engine, on the counterpart of one of Reprise's devices."""

    name: str  # with its version and device
    gpu = False  # it runs on a real one
    restless = False  # it uses the CPU for as long as a step exists, so each request gets a new one

    @abstractmethod
    def start(self, workload: str, mode: str, sizes: dict[str, Any]) -> Step:
        """Returns the function that does the work once."""

    @abstractmethod
    def fetch(self, result: object) -> Floats:
        """Copies a step's result to the host."""

    def wait(self) -> None:  # noqa: B027
        """Returns when the device has finished, if steps return before that."""


def wait_until_idle() -> None:
    """Waits for OpenMP's threads to stop spinning, so that they take nothing from the other side.

    Telling them not to spin would slow the peer down instead.
    """
    nap = 0.02
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 20:
            return
    raise RuntimeError("the threads never rest; unset OMP_WAIT_POLICY, GOMP_SPINCOUNT and KMP_BLOCKTIME")


def measure(peer: Peer, step: Step, calls: int) -> dict[str, Any]:
    peer.wait()
    start = time.perf_counter_ns()
    for _ in range(calls - 1):
        step()
    result = step()
    peer.wait()
    elapsed = time.perf_counter_ns() - start

    values = sample(peer.fetch(result))
    if not all(map(math.isfinite, values)):
        raise ArithmeticError("the result is not finite")
    return {"nanoseconds": elapsed, "sample": values, "name": peer.name, "gpu": peer.gpu}


def serve(open_peer: Callable[[argparse.Namespace], Peer]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", required=True, help="the name of Reprise's device")
    parser.add_argument("--gpu", action="store_true", help="that device is a real GPU")
    args = parser.parse_args()

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this process
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print is no reply
    peer = open_peer(args)
    steps: dict[str, Step] = {}
    for line in sys.stdin:
        request: dict[str, Any] = json.loads(line)
        calls = request.pop("calls")
        key = json.dumps(request)
        try:
            if key not in steps:
                steps[key] = peer.start(**request)
                if peer.restless:
                    steps[key]()
            reply = measure(peer, steps[key], calls)
            if peer.restless:
                steps.clear()
                gc.collect()
            if not peer.gpu:
                wait_until_idle()
        except Unavailable:
            reply = {"unavailable": True}
        except Exception as error:  # noqa: BLE001 (the other modes go on)
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
