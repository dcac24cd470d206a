"""A node's side: its reply goes to Heli as a vector, and Flower gets only the round's name."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from numpy.typing import NDArray

from heli import Client, InvalidValues, ProtocolError
from heli.flower._binding import RECORD, inputs_of, round_name, without_request
from heli.flower._deployment import node_client
from heli.flower._model import Model, model_in
from heli.flower._vector import Evaluation, Layout, checked_bounds

_log = logging.getLogger("heli")

_Weighted: TypeAlias = tuple[NDArray[np.floating] | None, Any]
"""A node's vector and its weight. A node with no examples has no vector."""


class HeliMod:
    """Submits each training reply to `task`, as its difference from the model that it was given.

    `connect` gives the node's registered client. `metrics` has the largest magnitude of each metric
    that is summed with the update, and must be the same as the server's. No other leaves the node.
    The metric `weighted_by_key` is the weight. With `None` every node weighs the same, for a task
    without `max_weight`. In a task with noise, a node whose training fails sends zeros.
    """

    def __init__(
        self,
        task: str,
        connect: Callable[[Context], Client] = node_client,
        *,
        metrics: Mapping[str, float] | None = None,
        evaluation: Evaluation | None = None,
        weighted_by_key: str | None = "num-examples",
    ) -> None:
        self._connect = connect
        self._weighted_by_key = weighted_by_key
        # The task and the bounds of its metrics, for each kind of message that is summed.
        self._sums = {MessageType.TRAIN: (task, checked_bounds(metrics))}
        if evaluation is not None:
            self._sums[MessageType.EVALUATE] = (evaluation.task, checked_bounds(evaluation.metrics))

    def __call__(
        self, message: Message, context: Context, call_next: Callable[[Message, Context], Message]
    ) -> Message:
        kind = message.metadata.message_type.split(".")[0]
        if kind not in (MessageType.TRAIN, MessageType.EVALUATE):
            return _without_data(call_next(message, context))
        if RECORD not in message.content.config_records or kind not in self._sums:
            raise ProtocolError(
                f"the server asks for a {kind} reply in the clear; it must use Heli"
            )
        task, bounds = self._sums[kind]
        request = message.content.config_records[RECORD]
        round = round_name(str(request["prefix"]), str(request["inputs"]), context)
        client = self._connect(context)
        if "stage" in request:
            client.advance(task, None, round)
            return _answer(message, round)
        if request["inputs"] != inputs_of(message, bounds):
            raise ProtocolError(
                "the round is for another model, config or set of metrics than this node has"
            )

        # The app may empty the message, so the model is read first.
        given: Model = model_in(message.content) if kind == MessageType.TRAIN else {}
        definition = client._pinned(task)
        layout = Layout(definition, given, bounds)
        message.content = without_request(message.content)

        def vector_in(reply: Message) -> _Weighted:
            metrics = _metrics_in(reply.content)
            weight = self._weight_in(metrics)
            if weight == 0:
                return None, weight
            trained = model_in(reply.content) if kind == MessageType.TRAIN else {}
            return layout.pack(trained, metrics), weight

        if "epsilon" in definition["privacy"]:
            most = definition["vector"].get("max_weight", 1)
            vector, weight = _or_blank(lambda: vector_in(call_next(message, context)), layout, most)
        else:
            reply = call_next(message, context)
            if reply.has_error():
                return reply
            vector, weight = vector_in(reply)
        if vector is None:
            return _answer(message, None)
        _send(client, task, vector, round, weight)
        return _answer(message, round)

    def _weight_in(self, metrics: Mapping[str, Any]) -> Any:
        if self._weighted_by_key is None:
            return 1
        # The second is where a NumPyClient's reply has it.
        for key in [self._weighted_by_key, "num_examples"]:
            if key in metrics:
                return metrics[key]
        raise InvalidValues(f"the reply has no metric {self._weighted_by_key!r} for its weight")


def _or_blank(train: Callable[[], _Weighted], layout: Layout, max_weight: int) -> _Weighted:
    """A vector and a weight that fit the task, whatever becomes of the training.

    A server can craft a model on which training overflows or fails only for some data. Any reply
    but an upload would then tell it one bit of that data, outside the task's epsilon.
    """
    try:
        vector, weight = train()
        if vector is None:
            return layout.blank(), 1
        if np.isfinite(vector).all():
            return vector, min(max(round(weight), 1), max_weight)
        _log.error("The update is not finite, so zeros are sent in its place")
    except (Exception, SystemExit):
        _log.exception("There is no update, so zeros are sent in its place")
    return layout.blank(), 1


def _metrics_in(content: RecordDict) -> dict[str, Any]:
    # A NumPyClient's metrics travel in a config record.
    metrics: dict[str, Any] = dict(content.config_records.get("fitres.metrics", {}))
    for record in content.metric_records.values():
        metrics.update(record)
    return metrics


def _send(client: Client, task: str, vector: Any, round: str, weight: Any) -> None:
    send = client.advance if client._native.has_cohorts(task) else client.submit
    try:
        clipped = send(task, vector, round, weight=weight).clipped
    except InvalidValues as error:
        # Flower sends an exception's text to the server, and this one may tell of the node's data.
        _log.error("The update was not sent: %s", error)
        raise InvalidValues(
            "the reply does not fit the task, and the node's log says why"
        ) from None
    if clipped:
        _log.warning("%d values of the update were clipped", clipped)


def _answer(message: Message, round: str | None) -> Message:
    """A new reply, so that nothing of the app's leaves. A node with no examples has no round."""
    record = ConfigRecord({} if round is None else {"round": round})
    return Message(RecordDict({RECORD: record}), reply_to=message)


def _without_data(reply: Message) -> Message:
    """`get_parameters` would hand over a model that the node has trained."""
    if not reply.has_content():
        return reply
    records = reply.content.array_records.values()
    if any(array.data for arrays in records for array in arrays.values()):
        raise ProtocolError("arrays leave this node only through Heli; give initial_parameters")
    if any(reply.content.metric_records.values()):
        raise ProtocolError("metrics leave this node only through Heli")
    return reply
