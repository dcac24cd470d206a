"""What the processes of a local cluster use. Linux only."""

import os
import socket
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import heli


def cpu_seconds(process: int) -> float:
    """With its children, living or not."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        # The id that `clock_getcpuclockid` gives. /proc counts only in steps of 10 ms.
        own = time.clock_gettime(~process << 3 | 2)
    except OSError:
        return 0
    ended_children = sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
    return own + ended_children + sum(cpu_seconds(int(child)) for child in children)


def peak_megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def servers_seconds(cluster: heli.LocalCluster) -> NDArray[np.float64]:
    """Of the aggregator, the decryptor and PostgreSQL."""
    return np.array([cpu_seconds(process) for process in cluster._running.process_ids])


def forward(source: socket.socket, sink: socket.socket) -> int:
    """Passes bytes on until the connection ends, and returns how many there were."""
    total = 0
    while received := source.recv(1 << 16):
        sink.sendall(received)
        total += len(received)
    return total
