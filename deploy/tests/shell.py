"""Running programs, and waiting for things."""

import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Failed(Exception):
    """A program ended with an error, which this holds."""


def run(*command, env=None, timeout=600, **options):
    """Returns what the program printed on its standard output."""
    words = [str(word) for word in command]
    env = {**os.environ, **(env or {})}
    done = subprocess.run(
        words, env=env, timeout=timeout, text=True, capture_output=True, **options
    )
    if done.returncode != 0:
        raise Failed(f"{' '.join(words)}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}")
    return done.stdout.strip()


def succeeds(*command):
    try:
        run(*command)
    except (Failed, FileNotFoundError):
        return False
    return True


def eventually(check, seconds=120):
    """Returns the first true value of `check`, which may also fail until then."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {seconds} s"
            return value
        except (AssertionError, Failed, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)
