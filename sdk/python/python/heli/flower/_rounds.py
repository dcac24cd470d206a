import json
import logging
import secrets
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType, RecordDict
from flwr.serverapp import Grid

from heli import Analyst, ProtocolError, Refused, RoundFailed, unflatten
from heli.flower._mod import RECORD

_log = logging.getLogger("heli")
_TOO_SMALL = {"TOO_FEW_PARTICIPANTS", "UNKNOWN_ROUND"}


class Rounds:
    """One round of a manual task for each round of training."""

    def __init__(self, analyst: Analyst, task: str, timeout: float | None) -> None:
        self._analyst, self._task, self._timeout = analyst, task, timeout
        self._round = ""
        self._stage: str | None = None

    def begin(self, server_round: int, messages: Iterable[Message], grid: Grid) -> list[Message]:
        """Takes a cohort up to its upload stage, and gives the messages to train with."""
        # A name is used once, ever, and Flower's rounds start at 1 in every run.
        self._round, self._grid = f"{server_round}-{secrets.token_hex(6)}", grid
        messages = list(messages)
        for message in messages:
            message.content[RECORD] = ConfigRecord({"round": self._round})
        if not self._has_cohorts:
            return messages
        self._stage = "gather"
        nodes = self._run_stages({message.metadata.dst_node_id for message in messages})
        if self._stage is None:
            return []
        return [message for message in messages if message.metadata.dst_node_id in nodes]

    @cached_property
    def _has_cohorts(self) -> bool:
        tasks = [task for task in self._analyst.tasks() if task["name"] == self._task]
        return any(task.get("vector", {}).get("scheme", "lattice") != "lattice" for task in tasks)

    def _run_stages(self, nodes: set[int]) -> set[int]:
        """Calls on the nodes for each stage, up to the upload or the end. Returns who stays."""
        while self._stage not in (None, "upload"):
            request = {"round": self._round, "stage": str(self._stage)}
            calls = [
                Message(RecordDict({RECORD: ConfigRecord({**request})}), node, MessageType.TRAIN)
                for node in nodes
            ]
            replies = list(self._grid.send_and_receive(calls, timeout=self._timeout))
            nodes = {reply.metadata.src_node_id for reply in replies if not reply.has_error()}
            if not nodes:
                self._give_up(f"no node answered the {self._stage} stage: {_errors(replies)}")
                return nodes
            self._end_stage()
        return nodes

    def _end_stage(self) -> None:
        self._stage = self._analyst.end_stage(self._task, self._round, str(self._stage))

    def finish(self, replies: Iterable[Message]) -> list[Message] | None:
        """Puts the mean into every good reply. Gives `None` if the round has no result."""
        replies = list(replies)
        good = [reply for reply in replies if not reply.has_error()]
        if any(RECORD not in reply.content.config_records for reply in good):
            raise ProtocolError(
                "a node sent its update in the clear; every ClientApp needs HeliMod"
            )
        layouts = [
            json.loads(str(reply.content.config_records.pop(RECORD)["layout"])) for reply in good
        ]
        if len({str([[*place, shape] for *place, _, shape in own]) for own in layouts}) > 1:
            self._give_up("the nodes' arrays differ in their names, order or shapes")
            return None
        if not layouts:
            self._give_up(f"no node sent an update: {_errors(replies)}")
            return None
        if self._stage == "upload":
            self._end_stage()
            self._run_stages({reply.metadata.src_node_id for reply in good})
        try:
            self._analyst.close_round(self._task, self._round)
        except (Refused, RoundFailed) as error:
            if isinstance(error, Refused) and error.reason not in _TOO_SMALL:
                raise
            self._give_up(str(error))
            return None

        layout = layouts[0]
        mean = self._analyst.result(self._task, self._round)["vector"]["mean"]
        records: dict[str, dict[str, Array]] = {}
        for (record, key, dtype, _), array in zip(
            layout, unflatten(mean, [shape for *_, shape in layout]), strict=True
        ):
            is_float = np.issubdtype(dtype, np.floating)
            records.setdefault(record, {})[key] = Array(
                np.asarray(array if is_float else np.rint(array)).astype(dtype)
            )
        for reply in good:
            for record, arrays in records.items():
                reply.content[record] = ArrayRecord(arrays)
        return replies

    def _give_up(self, cause: str) -> None:
        _log.warning("Round %s has no result, so the model stays as it was: %s", self._round, cause)
        try:
            self._analyst.abandon_round(self._task, self._round)
        except Refused as refusal:
            if refusal.reason != "UNKNOWN_ROUND":
                raise


def _errors(replies: Iterable[Message]) -> dict[str, int]:
    return dict(Counter(str(reply.error.reason) for reply in replies).most_common(3))
