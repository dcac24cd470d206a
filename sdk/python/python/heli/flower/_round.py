"""One round at the aggregator, whose name the nodes work out."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from heli import Analyst, Refused, RoundFailed
from heli.flower._binding import RECORD, is_round_name

_log = logging.getLogger("heli")
_TOO_SMALL = {"TOO_FEW_PARTICIPANTS", "UNKNOWN_ROUND"}


@dataclass
class Round:
    analyst: Analyst
    task: str
    message_type: str
    prefix: str
    inputs: str
    grid: Grid
    timeout: float | None
    name: str = ""
    """It is empty until some node has answered."""
    stage: str | None = None
    """The stage that a cohort is in."""

    def request(self, **more: str) -> ConfigRecord:
        return ConfigRecord({"prefix": self.prefix, "inputs": self.inputs, **more})

    def taking_part(self, replies: list[Message]) -> list[Message]:
        """The replies that name this round. The first answers settle its name."""
        named = [(reply, self._name_in(reply)) for reply in replies]
        # A reply's word costs nothing, so the aggregator's own counts decide.
        names = {name for _, name in named if name is not None} - {self.name}
        sizes = {name: size for name in names if (size := self._participants(name)) is not None}
        if sizes and not self.name:
            self.name = max(sizes, key=sizes.__getitem__)
        # A node may hold only so many open rounds, so those of nodes with other inputs are ended.
        for other in sizes.keys() - {self.name}:
            _log.warning("%d nodes have another run config, and are left out", sizes[other])
            self.analyst.abandon_round(self.task, other)
        if unfit := sum(map(is_in_the_clear, replies)):
            _log.warning("%d replies are ignored, since their nodes do not run HeliMod", unfit)
        return [reply for reply, name in named if name == self.name]

    def _participants(self, name: str) -> int | None:
        """The size of a round, unless the aggregator has none of that name."""
        try:
            status = self.analyst.round(self.task, name)
        except Refused as refusal:
            if refusal.reason != "UNKNOWN_ROUND":
                raise
            return None
        # A gathering can end by itself, and the next stage then counts its answers from zero.
        has_cohort = status["stage"] not in (None, "gather")
        return int(status["roster" if has_cohort else "participants"])

    def _name_in(self, reply: Message) -> str | None:
        if reply.has_error() or is_in_the_clear(reply):
            return None
        name = reply.content.config_records[RECORD].get("round")
        return str(name) if is_round_name(name, self.prefix) else None

    def run_stages(self, nodes: set[int]) -> set[int]:
        """Calls on the nodes for each stage, up to the upload or the end. Returns who stays."""
        while self.stage is not None and self.stage != "upload":
            was_gathering = self.stage == "gather"
            nodes = self._call(nodes)
            if not nodes:
                return nodes
            self.end_stage()
            # A standing cohort skips to the upload, so this call drops outsiders before they train.
            if was_gathering and self.stage == "upload":
                return self._call(nodes)
        return nodes

    def _call(self, nodes: set[int]) -> set[int]:
        """Has the nodes answer the current stage without a vector. Returns who stays."""
        request = self.request(stage=str(self.stage))
        calls = [Message(RecordDict({RECORD: request}), n, self.message_type) for n in nodes]
        replies = list(self.grid.send_and_receive(calls, timeout=self.timeout))
        staying = {reply.metadata.src_node_id for reply in self.taking_part(replies)}
        if not staying:
            self.give_up(f"no node answered the {self.stage} stage: {errors_in(replies)}")
        return staying

    def end_stage(self) -> None:
        self.stage = self.analyst.end_stage(self.task, self.name, str(self.stage))

    def close(self) -> bool:
        """Waits for the round's result, and tells whether it has one."""
        try:
            self.analyst.close_round(self.task, self.name)
        except (Refused, RoundFailed) as error:
            if isinstance(error, Refused) and error.reason not in _TOO_SMALL:
                raise
            self.give_up(str(error))
            return False
        if excluded := self.analyst.round(self.task, self.name)["excluded_slots"]:
            _log.warning("These slots sent a proof or a share that failed: %s", excluded)
        return True

    def give_up(self, cause: str) -> None:
        _log.warning("Round %s has no result, so nothing changes: %s", self.prefix, cause)
        # Nodes whose replies were lost may have opened a round whose name never came back.
        for round in self.analyst.rounds(self.task):
            if is_round_name(round["round"], self.prefix) and round["state"] == "open":
                self.analyst.abandon_round(self.task, round["round"])


def is_in_the_clear(reply: Message) -> bool:
    return reply.has_content() and RECORD not in reply.content.config_records


def errors_in(replies: Iterable[Message]) -> dict[str, int]:
    """The commonest errors of the nodes."""
    reasons = (str(reply.error.reason) for reply in replies if reply.has_error())
    return dict(Counter(reasons).most_common(3))
