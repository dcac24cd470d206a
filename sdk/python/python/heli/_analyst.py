import json
import math
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from heli import _native
from heli._text import StrPath, text_or_file
from heli.errors import ConfigError, Deferred

if TYPE_CHECKING:
    import pandas as pd


_SERIES_COLUMNS = {
    "series": "string",
    "window": "int64",
    "last_window": "int64",
    "starts_at": "datetime64[s, UTC]",
    "participants": "int64",
    "left_out": "int64",
    "sum": "UInt64",
    "raw": "Int64",
    "noise_stddev": "Float64",
    "low": "UInt64",
    "high": "UInt64",
    "count": "Int64",
    "withheld": "string",
}


class Analyst:
    """An owner's tasks, rounds and results, as far as the tokens in the CLI's `heli.toml` reach."""

    def __init__(
        self,
        config: StrPath,
        *,
        population: str | None = None,
        results_token: str | None = None,
        collector_key: StrPath | None = None,
    ) -> None:
        self._native = _native.Analyst(config, population, results_token, collector_key)

    def create_task(self, task: StrPath | Mapping[str, Any]) -> str:
        """Creates a task from a file's path, its text or a dict, and returns the task's name."""
        if isinstance(task, Mapping):
            try:
                text = json.dumps(task, default=_plain, allow_nan=False)
            except (TypeError, ValueError) as error:
                raise ConfigError(f"the task is not valid: {error}") from error
            return self._native.create_task(text, True)
        return self._native.create_task(text_or_file(task, "\n"), False)

    def tasks(self) -> list[dict[str, Any]]:
        """Lists each task's definition, and whether it has `ended`."""
        return [{**task, "ended": ended} for task, ended in json.loads(self._native.tasks())]

    def end_task(self, task: str) -> None:
        """Ends a task, so that it takes no more reports."""
        self._native.end_task(task)

    def client_config(
        self,
        *,
        columns: list[str] | None = None,
        members: list[str] | None = None,
        allow_remote_trial: bool = False,
    ) -> str:
        """Makes the config that a `Client` takes. It pins every task that has not ended.

        With `columns` it pins none, and offers those columns to the tasks that `answer` fetches.
        With `members`, each a client's `member_key()`, a cohort takes no other device.
        A trial's config is only for servers on this machine, unless `allow_remote_trial`.
        """
        if members is not None and not members:
            raise ConfigError("`members` is empty, which would let any device into a cohort")
        return self._native.client_config(columns or [], members or [], allow_remote_trial)

    def rounds(self, task: str) -> list[dict[str, Any]]:
        """Lists the status of each round, newest first."""
        return list(json.loads(self._native.rounds(task)))

    def round(self, task: str, round: str | int) -> dict[str, Any]:
        """Fetches a round's `state`, `participants`, `needed` and `last_error`."""
        return dict(json.loads(self._native.round(task, str(round))))

    def close_round(
        self, task: str, round: str | int, *, timeout: float | None = 600, early: bool = False
    ) -> None:
        """Closes the round for good, and waits until it is published.

        After `timeout` seconds it raises `Deferred`, and the aggregator keeps trying. In a trial,
        `early` closes a scheduled round before its end.
        """
        self._native.close_round(task, str(round), math.inf if timeout is None else timeout, early)
        status = self.round(task, round)
        if status["state"] != "published":
            cause = status["last_error"] or f"it is {status['state']}"
            raise Deferred(f"round {round} is not published yet: {cause}", "NOT_PUBLISHED")

    def end_stage(self, task: str, round: str | int, stage: str) -> str | None:
        """Ends `stage` of a cohort's round as its deadline would, if the round is still in it.

        Returns the stage that the round is then in, or `None` once it has no more.
        """
        return self._native.end_stage(task, str(round), stage)

    def abandon_round(self, task: str, round: str | int) -> None:
        """Gives up a round that has not been published."""
        self._native.abandon_round(task, str(round))

    def result(self, task: str, round: str | int | None = None) -> dict[str, Any]:
        """Fetches a round's result, by default the newest.

        It has the form of `heli result --json`, with NumPy arrays in `vector`.
        """
        return _result(self._native.result(task, None if round is None else str(round)))

    def results(
        self,
        task: str,
        last: int | None = None,
        *,
        total: bool = False,
        start: date | str | None = None,
        end: date | str | None = None,
        by: str | None = None,
    ) -> list[dict[str, Any]]:
        """Fetches the result of every published round, or of the `last` so many, oldest first.

        With `total`, `start` or `end`, the list has one roll-up of those rounds. `start` and `end`
        are the first and the last day, in UTC. With `by`, it has one for each "day", "week" or
        "month". A roll-up counts reports, and not distinct devices.
        """
        return [_result(parts) for parts in self._history(task, last, total, start, end, by)]

    def dataframe(
        self,
        task: str,
        last: int | None = None,
        *,
        total: bool = False,
        start: date | str | None = None,
        end: date | str | None = None,
        by: str | None = None,
    ) -> "pd.DataFrame":
        """Fetches what `results` does as a pandas frame, with the rows of `heli result --csv`.

        The frame's `attrs["notes"]` has the notes of each roll-up, by the roll-up's name.
        """
        import pandas as pd

        frames = []
        notes = {}
        for parts in self._history(task, last, total, start, end, by):
            result = _result(parts)
            if "rolled_up" in result:
                notes[result["round"]] = result.pop("rolled_up")["notes"]
            if "vector" not in result:
                frames.append(pd.DataFrame(json.loads(parts[1])))
            else:
                gaps = result.pop("gaps_before", []) + result.pop("gaps_after", [])
                frames += [pd.DataFrame([_gap_row(result["task"], gap)]) for gap in gaps]
            vector = result.pop("vector", {})
            for noise in ["noise_stddev", "weight_noise_stddev"]:
                if noise in vector:
                    result[noise] = vector.pop(noise)
            for field, values in vector.items():
                figures = {"field": field, "label": np.arange(len(values)), "value": values}
                frames.append(pd.DataFrame({**result, "metric": "vector", **figures}))
        frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
        frame.attrs["notes"] = notes
        return frame

    def compare_groups(
        self,
        task: str,
        baseline: str,
        variant: str,
        *,
        last: int | None = None,
        start: date | str | None = None,
        end: date | str | None = None,
    ) -> "pd.DataFrame":
        """Compares two groups of a breakdown, with the rows of `heli compare --csv`."""
        groups = (baseline, variant)
        days = (_day(start), _day(end))
        return _differences(self._native.compare_groups(task, groups, _some(last), days))

    def compare_periods(self, task: str, baseline: str | int, variant: str | int) -> "pd.DataFrame":
        """Compares two periods, such as "2030-01-01..2030-01-07", or two rounds."""
        return _differences(self._native.compare_periods(task, str(baseline), str(variant)))

    def _history(
        self,
        task: str,
        last: int | None,
        total: bool,
        start: date | str | None,
        end: date | str | None,
        by: str | None,
    ) -> "list[_native._Parts]":
        if not total and start is None and end is None and by is None:
            return self._native.results(task, last)
        return self._native.roll_ups(task, _some(last), (_day(start), _day(end)), by)

    def query(
        self,
        task: str,
        windows: int | range,
        *,
        where: str = "",
        group_by: str | Sequence[str] = (),
        total: bool = False,
    ) -> dict[str, Any]:
        """The totals of streams, as `heli query --json` has them. It closes their windows.

        With `total`, each group has one sum over all the windows.
        """
        span = windows if isinstance(windows, range) else range(windows, windows + 1)
        if not span or span.step != 1 or span.start < 0 or span.stop > 2**63:
            raise ConfigError("windows are one index from 0, or a range of consecutive ones")
        names = [group_by] if isinstance(group_by, str) else list(group_by)
        answer = self._native.query(task, (span[0], span[-1]), where, names, total)
        return dict(json.loads(answer))

    def series(self, task: str) -> "pd.DataFrame":
        """Fetches the totals of all earlier queries of a stream, as a row each, oldest first.

        The column `series` is a filter that selects the total's streams, or "all".
        """
        import pandas as pd

        rows = []
        for window in json.loads(self._native.series(task))["windows"]:
            left_out = sum(window.get("left_out", {}).values())
            for name, group in window["groups"].items():
                low, high = group.get("interval", (None, None))
                row = {"series": name, "low": low, "high": high, "left_out": left_out}
                rows.append(window | group | row)
        # As objects, sums stay whole beside those that are withheld.
        frame = pd.DataFrame(rows, columns=list(_SERIES_COLUMNS), dtype=object)
        return frame.astype(_SERIES_COLUMNS)

    def trial_credential(self, subject: str, audience: str, weight: int = 1) -> str:
        """A JWT from the config's trial issuer, whose holder can invent clients."""
        return self._native.trial_credential(subject, audience, weight)


def _some(last: int | None) -> int | None:
    """Refuses a `last` that would leave no round."""
    if last is not None and last < 1:
        raise ConfigError("`last` must be at least 1")
    return last


def _differences(text: str) -> "pd.DataFrame":
    """A comparison's JSON as a frame, with its notes in `attrs["notes"]`."""
    import pandas as pd

    comparison = json.loads(text)
    frame = pd.DataFrame(comparison["differences"])
    frame.attrs["notes"] = comparison["notes"]
    return frame


def _day(day: date | str | None) -> str | None:
    """A day as text. A `datetime` or a pandas `Timestamp` at midnight is a day too."""
    return None if day is None else str(day).removesuffix(" 00:00:00")


def _gap_row(task: str, gap: dict[str, Any]) -> dict[str, Any]:
    """A round that has no result, as `heli result --csv` has it."""
    state, reason = gap.pop("state"), gap.pop("reason")
    return {"task": task, **gap, "field": "state", "label": state, "undefined": reason}


def _plain(value: Any) -> Any:
    """Task keys are often NumPy's own numbers, such as a `length` from `np.prod`."""
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"a task cannot hold a {type(value).__name__}")
    return value.tolist()


def _result(parts: "_native._Parts") -> dict[str, Any]:
    text, _, mean, total = parts
    result = dict(json.loads(text))
    if mean is not None:
        result["vector"]["mean"] = np.frombuffer(mean, "<f8")
    if total is not None:
        result["vector"]["sum"] = np.frombuffer(total, "<i8")
    return result
