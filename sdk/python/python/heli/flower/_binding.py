"""Ties a round to what its nodes were given.

A server that gives all nodes but one a dead model, or a learning rate of zero, would read that
node's update in the mean. So a node works the round's name out from its own inputs. Nodes with
other inputs then fall into other rounds, and each round is held to the task's minimum.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping

from flwr.app import ArrayRecord, Context, Message, RecordDict

RECORD = "heli"
"""The config record that takes a request to a node, and brings the round's name back."""

_DIGITS = 40


def digest_of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def inputs_of(
    message: Message,
    bounds: Mapping[str, float],
    digest: Callable[[bytes], str] = digest_of_bytes,
) -> str:
    """A digest of all in a message that could steer a node, and of the declared metrics."""
    # Records and their keys stay in their order, because an app may read them by position.
    records = []
    for name, record in without_request(message.content).items():
        entries: list[object] = list(record.items())
        if isinstance(record, ArrayRecord):
            entries = [
                [key, a.stype, a.dtype, a.shape, digest(a.data)] for key, a in record.items()
            ]
        records.append([name, type(record).__name__, entries])
    metadata = [message.metadata.message_type, message.metadata.group_id]
    return _digest_of([metadata, records, list(bounds.items())])


def without_request(content: RecordDict) -> RecordDict:
    """All of a message that the app gets to see."""
    return RecordDict({name: record for name, record in content.items() if name != RECORD})


def round_name(prefix: str, inputs: str, context: Context) -> str:
    """The name of the round of the nodes that have these inputs, and this run's config."""
    return f"{prefix}-{_digest_of([inputs, list(context.run_config.items())])[:_DIGITS]}"


def is_round_name(name: object, prefix: str) -> bool:
    """Whether a node's word could name a round that began with `prefix`, and so no other round."""
    pattern = f"{re.escape(prefix)}-[0-9a-f]{{{_DIGITS}}}"
    return isinstance(name, str) and re.fullmatch(pattern, name) is not None


def _digest_of(parts: object) -> str:
    text = json.dumps(parts, default=lambda data: {"bytes": data.hex()})
    return digest_of_bytes(text.encode())
