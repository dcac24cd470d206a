import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, Literal

from heli import _native
from heli._arrays import Arrays, parts_of
from heli._recorder import Recorder
from heli._text import StrPath, text_or_file
from heli._values import row_of
from heli.errors import ConfigError, InvalidValues


@dataclass(frozen=True)
class Submission:
    """What became of the values."""

    is_repeat: bool
    """Whether the device had reported to the round before, so that those earlier values stand."""
    clipped: int = 0
    """How many of a vector's values are past the task's `clip`. Past a `norm`, that is all."""


@dataclass(frozen=True)
class Answers:
    """What one call of `Client.answer` has done."""

    answered: list[str]
    """The tasks for which it has made a report that is accepted, or is still to be sent."""
    over_budget: list[str]
    """The tasks that it has left out, because they do not fit in its budget just now."""
    refused: list[tuple[str, str]]
    """The tasks whose new report was refused for good, each with the reason."""
    unsent: int
    """How many of the device's reports have no verdict yet. The next call sends them."""


@dataclass(frozen=True)
class Spent:
    """How much of its privacy budget a device has spent."""

    epsilon: float
    """The epsilon of all its reports of the last period together."""
    budget_epsilon: float
    """The most that `epsilon` can be."""
    delta: float
    """The delta that goes with both."""
    period: timedelta
    """How long a report counts against the budget."""


@dataclass(frozen=True)
class Step:
    """What one call of `Client.advance` has led to."""

    progress: Literal["waiting", "needs-vector", "done"]
    """Where the device now is in the round."""
    clipped: int
    """How many of the values are past the task's `clip`."""


@dataclass(frozen=True)
class StreamSubmission:
    """What became of the readings that do not count. All others are committed."""

    skipped: int
    """How many were not encrypted, because their ticks were not after the device's last."""
    late: int
    """How many came after their windows had closed. The zeros of idle ticks count too."""


class Client:
    """One device. Threads may share it, and processes that open the same `state` are one device.

    `config` is the output of `heli population client-config`, or its file. A copy of the folder
    `state`, or a backup that is put back, never uses the old key: it has to `register` again.
    With `state=None` the device lasts only as long as this object.
    """

    def __init__(self, config: StrPath, state: StrPath | None, *, retry_for: float = 60) -> None:
        self._config = text_or_file(config, "{")
        self._native = _native.Client(self._config, state, retry_for)

    def _pinned(self, task: str) -> dict[str, Any]:
        """The definition of a task that the config pins."""
        for pinned in json.loads(self._config.lstrip("\ufeff")).get("tasks", []):
            if pinned["definition"]["name"] == task:
                return dict(pinned["definition"])
        raise ConfigError(f"the client config has no task {task!r}")

    def join(self) -> None:
        """Joins a population whose admission is `open`, once. A report also joins by itself."""
        self._native.join()

    def register(self, credential: Callable[[str], str]) -> None:
        """Joins the population, once. `credential` returns a JWT for the audience it is given."""
        self._native.register(credential)

    def submit(
        self,
        task: str,
        values: Mapping[str, Any] | Arrays,
        round: str | int | None = None,
        *,
        weight: int = 1,
    ) -> Submission:
        """Encrypts `values`, and returns once the aggregator has committed them.

        A task with metrics takes a dict by column. One with a `[vector]` takes an array or a
        tensor, or a list or dict of them, and a `weight` if it has `max_weight`. A scheduled task
        takes no `round`.
        With masks or joye-libert, it stays for all of the round's stages.
        """
        name = None if round is None else str(round)
        if not self._native.has_task(task):
            raise ConfigError(f"the client config has no task {task!r}")
        if self._native.takes_vectors(task):
            return Submission(
                *self._native.submit_vector(task, name, parts_of(values), _whole(weight))
            )
        if weight != 1:
            raise InvalidValues(
                "only a vector takes a weight; other tasks read it from credentials"
            )
        return Submission(self._native.submit(task, name, row_of(values)))

    def answer(self, values: Mapping[str, Any]) -> Answers:
        """Reports `values` to every live task that reads only the columns that the config offers.

        Without a connection it answers the tasks that it fetched last, and keeps the reports.
        """
        return Answers(*self._native.answer(row_of(values)))

    def recorder(self, *, test: bool = False) -> Recorder:
        """Starts a recorder. Call it at every start of the app, whatever the app will record.

        With `test`, the recorder saves and sends nothing, and is only for `Recorder.preview`.
        """
        return Recorder(self._native.recorder(test))

    def set_consent(self, is_given: bool) -> None:
        """Gives or withdraws the user's consent. Withdrawing it erases all that is unsent."""
        self._native.set_consent(is_given)

    def has_consent(self) -> bool:
        """Tells whether the user has not withdrawn consent."""
        return self._native.has_consent()

    def spent(self) -> Spent | None:
        """Tells what the device has spent of its budget, or `None` if its population has none."""
        spent = self._native.spent()
        if spent is None:
            return None
        epsilon, budget_epsilon, delta, seconds = spent
        return Spent(epsilon, budget_epsilon, delta, timedelta(seconds=seconds))

    def advance(
        self,
        task: str,
        values: Arrays | None = None,
        round: str | int | None = None,
        *,
        weight: int = 1,
    ) -> Step:
        """Answers the stage that a cohort's round is in, and does not wait for the next.

        It is for frameworks that call on a device once a stage. Only uploading needs `values`.
        """
        name = None if round is None else str(round)
        vector = None if values is None else parts_of(values)
        return Step(*self._native.advance(task, name, vector, _whole(weight)))

    def member_key(self) -> str:
        """The public key by which a client config pins this device as a member of its cohorts."""
        return self._native.member_key()

    def prepare(self, task: str) -> None:
        """Does the slow part of the next joye-libert upload now. Call it while idle."""
        self._native.prepare(task)

    def start_stream(
        self, task: str, values: Mapping[str, Any], first_tick: int | None = None
    ) -> None:
        """Gives the servers their shares of this device's attributes or policy.

        Call it with other values when they change. Those hold for the readings from then on.
        Readings can have ticks from `first_tick`: by default the current one, or 0 with no `tick`.
        """
        tick = None if first_tick is None else _natural(first_tick)
        self._native.start_stream(task, row_of(values), tick)

    def send_reading(self, task: str, value: int) -> StreamSubmission:
        """Sends one reading, for the tick that this device's clock is in."""
        return StreamSubmission(*self._native.send_reading(task, _natural(value)))

    def send_readings(self, task: str, readings: Mapping[int, int]) -> StreamSubmission:
        """Encrypts a value for each tick, and returns once the aggregator has committed them."""
        if not hasattr(readings, "items"):
            raise InvalidValues("readings are a dict of values by tick")
        pairs = [(_natural(tick), _natural(value)) for tick, value in readings.items()]
        return StreamSubmission(*self._native.send_readings(task, pairs))

    def record_reading(self, task: str, amount: int) -> None:
        """Adds `amount` to the reading of the current tick, up to `max`, and sends nothing."""
        self._native.record_reading(task, _natural(amount))

    def send_ticks(self, task: str) -> StreamSubmission:
        """Sends each tick that has ended: what was recorded in it, or zero. Call it on a timer."""
        return StreamSubmission(*self._native.send_ticks(task))

    def flush(self) -> int:
        """Sends all that is saved and has no verdict, and returns how many still have none."""
        return self._native.flush()

    def commit(self, task: str, records: Mapping[str, Mapping[str, Any]]) -> None:
        """Commits once to this device's values for each of the task's `records`."""
        self._native.commit(task, {name: row_of(values) for name, values in records.items()})

    def receipts(self, task: str) -> list[_native.Receipt]:
        """Lists a receipt for each report that an audited task accepted, oldest first."""
        return self._native.receipts(task)

    def check_counted(self, receipt: _native.Receipt) -> None:
        """Raises unless the report is in its published round."""
        self._native.check_counted(receipt)


def _whole(weight: float) -> int:
    """No task allows a weight of 0, so that stands for every unusable one."""
    return int(weight) if isinstance(weight, Real) and 0 < weight < 2**32 and weight % 1 == 0 else 0


def _natural(number: float | Decimal | Fraction) -> int:
    """No task allows 2^64 - 1 as a tick or a reading, so that stands for every unusable one."""
    if isinstance(number, Decimal) and number.is_finite():
        number = Fraction(number)
    is_usable = isinstance(number, Real) and 0 <= number < 2**63 and number % 1 == 0
    return int(number) if is_usable else 2**64 - 1
