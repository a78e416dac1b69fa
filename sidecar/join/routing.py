"""Which entity a message is for, and which partition holds it."""

import msgspec
from xxhash import xxh3_64_intdigest

from sidecar.rules.entities import case_key, decision_key, feed_key, policy_key
from sidecar.rules.messages import Arrival, Hand, Heard, Join, Leave, Message
from sidecar.rules.records import Erasure, Heartbeat, Outcome, Policy

HASH = "xxh3-64"

Letter = tuple[bytes, bytes]
"""A key, and the encoded message for it. Thousands of messages left as objects would spill the processor's cache."""

encode_message = msgspec.msgpack.Encoder().encode
decode_message = msgspec.msgpack.Decoder(Message).decode


def key_of(message: Message) -> bytes:
    """Empty for a message that needs no state."""
    if type(message) is Arrival:
        if message.decision_id is not None:
            return decision_key(message.path, message.decision_id)
        record = message.record
        if type(record) is Outcome or type(record) is Erasure:
            return case_key(message.path, record.case_id or "")
        if type(record) is Heartbeat:
            return feed_key(message.path, record.source)
        return policy_key(record.policy_id, record.policy_version) if type(record) is Policy else b""
    if type(message) is Join or type(message) is Leave:
        return case_key(message.path, message.case_id)
    if type(message) is Hand:
        return decision_key(message.path, message.decision_id)
    return feed_key(message.path, message.source) if type(message) is Heard else b""


def partition_of(key: bytes, partitions: int) -> int:
    """The kind of entity plays no part, so a decision that is its own case never leaves its partition."""
    return xxh3_64_intdigest(key[1:]) % partitions
