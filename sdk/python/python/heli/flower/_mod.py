import io
import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MessageType, RecordDict
from numpy.lib import format as npy
from numpy.typing import NDArray

from heli import Client, InvalidValues, ProtocolError

RECORD = "heli"
"""The config record that takes the round's name out, and brings the arrays' layout back."""

_log = logging.getLogger("heli")


class HeliMod:
    """Submits the arrays of each training reply to `task`, and sends Flower the reply without them.

    `connect` gives the node's registered client. The metric `weighted_by_key` is the weight, and
    leaves the node as 1. With `None` every node weighs the same, for a task without `max_weight`.
    Other metrics are not hidden. A reply to another kind of message must have no arrays.
    """

    def __init__(
        self,
        task: str,
        connect: Callable[[Context], Client],
        *,
        weighted_by_key: str | None = "num-examples",
    ) -> None:
        self._task, self._connect, self._weighted_by_key = task, connect, weighted_by_key

    def __call__(
        self, message: Message, context: Context, call_next: Callable[[Message, Context], Message]
    ) -> Message:
        if message.metadata.message_type.split(".")[0] != MessageType.TRAIN:
            return _without_arrays(call_next(message, context))
        if RECORD not in message.content.config_records:
            raise ProtocolError("the server asks for an update in the clear; it must use Heli too")
        request = message.content.config_records[RECORD]
        round, client = str(request["round"]), self._connect(context)
        if "stage" in request:
            client.advance(self._task, None, round)
            return Message(RecordDict(), reply_to=message)
        reply = call_next(message, context)
        if reply.has_error():
            return reply

        content = reply.content
        arrays = {
            (record, key): _view(array)
            for record, arrays in content.array_records.items()
            for key, array in arrays.items()
        }
        weight = self._take_weight(content)
        send = client.advance if client._native.has_cohorts(self._task) else client.submit
        submission = send(self._task, list(arrays.values()), round, weight=weight)
        if submission.clipped:
            _log.warning("%d values of the update were clipped", submission.clipped)
        for record in list(content.array_records):
            content[record] = ArrayRecord()
        layout = [[*place, array.dtype.str, array.shape] for place, array in arrays.items()]
        content[RECORD] = ConfigRecord({"layout": json.dumps(layout)})
        return reply

    def _take_weight(self, content: RecordDict) -> int:
        if self._weighted_by_key is None:
            return 1
        # The second is where a NumPyClient's reply has it.
        for key in [self._weighted_by_key, "num_examples"]:
            for metrics in content.metric_records.values():
                if key in metrics:
                    weight, metrics[key] = metrics[key], 1
                    return weight  # type: ignore[return-value]  # `submit` checks it.
        raise InvalidValues(f"the reply has no metric {self._weighted_by_key!r} for its weight")


def _view(array: Array) -> NDArray[Any]:
    """`Array.numpy` would copy a model twice, which costs a tenth as much as encrypting it."""
    stream = io.BytesIO(array.data)
    if npy.read_magic(stream) != (1, 0):
        return array.numpy()
    shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
    values = np.frombuffer(array.data, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if is_fortran else "C")


def _without_arrays(reply: Message) -> Message:
    """`get_parameters` would hand over a model that the node has trained."""
    records = reply.content.array_records.values() if reply.has_content() else []
    if any(array.data for arrays in records for array in arrays.values()):
        raise ProtocolError("arrays leave this node only through Heli; give initial_parameters")
    return reply
