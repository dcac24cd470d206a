"""Runs a Flower app's nodes in this process, so that the example needs no Ray."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity


def context(node_id: int, partition: int = 0) -> Context:
    return Context(1, node_id, {"partition-id": partition}, RecordDict(), {})


class LocalGrid(Grid):
    """Every message is serialised on its way, as between real nodes."""

    def __init__(self, app: ClientApp, nodes: int, at_once: int = 1) -> None:
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        self._app, self._run = app, Run.create_empty(1)
        self._at_once = at_once
        self._nodes = {100 + index: context(100 + index, index) for index in range(nodes)}

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        with ThreadPoolExecutor(self._at_once) as pool:
            return [_sent(reply) for reply in pool.map(self.reply, map(_sent, messages))]

    def reply(self, message: Message) -> Message:
        try:
            return self._app(message, self._nodes[message.metadata.dst_node_id])
        except Exception as error:  # A node that fails is a dropout.
            return Message(Error(0, repr(error)), reply_to=message)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._nodes)

    @property
    def run(self) -> Run:
        return self._run

    def _unused(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("strategies and workflows need only send_and_receive")

    set_run = create_message = push_messages = pull_messages = _unused


def _sent(message: Message) -> Message:
    return message_from_proto(message_to_proto(message))
