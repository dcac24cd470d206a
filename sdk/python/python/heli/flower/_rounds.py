import json
import logging
import secrets
from collections import Counter
from collections.abc import Iterable

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message

from heli import Analyst, ProtocolError, Refused, RoundFailed, unflatten
from heli.flower._mod import RECORD

_log = logging.getLogger("heli")
_TOO_SMALL = {"TOO_FEW_PARTICIPANTS", "UNKNOWN_ROUND"}


class Rounds:
    """One round of a manual task for each round of training."""

    def __init__(self, analyst: Analyst, task: str) -> None:
        self._analyst, self._task, self._round = analyst, task, ""

    def begin(self, server_round: int, messages: Iterable[Message]) -> list[Message]:
        # A name is used once, ever, and Flower's rounds start at 1 in every run.
        self._round = f"{server_round}-{secrets.token_hex(6)}"
        messages = list(messages)
        for message in messages:
            message.content[RECORD] = ConfigRecord({"round": self._round})
        return messages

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
            errors = Counter(reply.error.reason for reply in replies)
            self._give_up(f"no node sent an update: {dict(errors.most_common(3))}")
            return None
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
