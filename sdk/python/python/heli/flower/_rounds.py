"""The server's side of one task: a round of Heli for each of Flower's."""

import logging
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from flwr.app import ArrayRecord, Message, MessageType
from flwr.serverapp import Grid

from heli import Analyst, ConfigError, ProtocolError
from heli.flower._binding import RECORD, digest_of_bytes, inputs_of
from heli.flower._deployment import check_bundle
from heli.flower._limits import CLIPPED_VALUES
from heli.flower._model import Model, model_in, with_difference
from heli.flower._round import Round, errors_in, is_in_the_clear
from heli.flower._vector import Layout, checked_bounds

_log = logging.getLogger("heli")


@dataclass(frozen=True)
class Mean:
    """What a round gave."""

    model: ArrayRecord
    """The server's model with the nodes' mean change. It is empty in an evaluation."""
    metrics: dict[str, float]
    replies: list[Message]
    """Those of the nodes that took part. They hold no data."""
    errors: list[Message]


class Rounds:
    """Runs the rounds of one manual task, for messages of one `kind`, one round at a time."""

    def __init__(
        self,
        analyst: Analyst,
        task: str,
        kind: str,
        metrics: Mapping[str, float] | None,
        timeout: float | None,
    ) -> None:
        check_bundle()
        self._analyst = analyst
        self._task = task
        self._kind = kind
        self._bounds = checked_bounds(metrics)
        self._timeout = timeout
        self._round: Round | None = None
        self._nodes_called = 0

    @cached_property
    def _definition(self) -> dict[str, Any]:
        for task in self._analyst.tasks():
            if task["name"] == self._task:
                return task
        raise ConfigError(f"the population has no task {self._task!r}")

    def begin(self, server_round: int, messages: Iterable[Message], grid: Grid) -> list[Message]:
        """Takes a cohort up to its upload stage, and gives the messages to send."""
        messages = list(messages)
        self._round = None
        if not messages:
            return []
        # The messages mostly share their arrays' bytes, which are then hashed once.
        digest = cache(digest_of_bytes)
        inputs, *others = {inputs_of(message, self._bounds, digest) for message in messages}
        if others:
            raise ConfigError("the strategy must give every node the same model and config")
        self._model: Model = {}
        if self._kind == MessageType.TRAIN:
            self._model = model_in(messages[0].content)
        self._layout = Layout(self._definition, self._model, self._bounds)

        # A name is used once, ever, and Flower's rounds start at 1 in every run.
        prefix = f"{server_round}-{secrets.token_hex(6)}"
        round = Round(self._analyst, self._task, self._kind, prefix, inputs, grid, self._timeout)
        for message in messages:
            message.content[RECORD] = round.request()
        nodes = {message.metadata.dst_node_id for message in messages}
        if self._definition["vector"].get("scheme", "lattice") != "lattice":
            round.stage = "gather"
            nodes = round.run_stages(nodes)
            if round.stage is None:
                round.give_up("its cohort did not reach the upload")
                return []
        self._round = round if nodes else None
        self._nodes_called = len(nodes)
        return [message for message in messages if message.metadata.dst_node_id in nodes]

    def finish(self, replies: Iterable[Message]) -> Mean | None:
        """Closes the round that was begun. Gives `None` if it has no result."""
        replies = list(replies)
        round = self._round
        if round is None:
            return None
        # One node alone must not be able to end the run.
        if sum(map(is_in_the_clear, replies)) == self._nodes_called > 1:
            raise ProtocolError("the nodes replied in the clear; every ClientApp needs HeliMod")
        taking_part = round.taking_part(replies)
        if not taking_part:
            round.give_up(f"no node sent an update: {errors_in(replies)}")
            return None
        if round.stage == "upload":
            round.end_stage()
            round.run_stages({reply.metadata.src_node_id for reply in taking_part})
        if not round.close():
            return None

        mean = self._analyst.result(self._task, round.name)["vector"]["mean"]
        metrics = self._layout.metrics_in(mean)
        if metrics.get(CLIPPED_VALUES, 0) > 0:
            _log.warning("A node had %.3g values clipped, on average", metrics[CLIPPED_VALUES])
        model = with_difference(self._model, self._layout.difference_in(mean))
        return Mean(model, metrics, taking_part, list(filter(Message.has_error, replies)))
