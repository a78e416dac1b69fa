"""Which entity a message is for, and which partition holds it."""

from collections.abc import Iterable
from operator import itemgetter
from zlib import crc32

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from sidecar.rules.entities import case_key, decision_key, draw_key, feed_key, holds_key, policy_key
from sidecar.rules.messages import (
    Arrival,
    AssignOutcomes,
    CoverageDeclaration,
    JoinCase,
    LeaveCase,
    Message,
    Refusal,
    SourceProgress,
)
from sidecar.rules.records import Draw, Erasure, Heartbeat, Hold, Outage, Outcome, Policy, Release, Resolution

CRC32 = "crc32"
"""Of the id alone, as librdkafka partitions by key. A record with its id as the key is then read where it is joined."""
HASHES = (CRC32, "xxh3-64")
"""Ledgers that began in format 1 have the second."""

encode_message = msgspec.msgpack.Encoder().encode
decode_message = msgspec.msgpack.Decoder(Message).decode


def key_of(message: Message) -> bytes:
    """The key of the entity that a message is for, or empty for a message that needs no state."""
    if type(message) is Arrival:
        if message.decision_id is not None:
            return decision_key(message.path, message.decision_id)
        record = message.record
        if type(record) is Outcome or type(record) is Erasure:
            return case_key(message.path, record.case_id or "")
        if type(record) is Heartbeat or type(record) is Outage:
            return feed_key(message.path, record.source)
        if type(record) is Hold or type(record) is Release:
            return holds_key(message.path, record.target)
        if type(record) is Draw:
            return draw_key(message.path, record.event_id or "")
        if type(record) is Resolution:
            return _holder_key(*map(record.entry.get, ("path", "decision_id", "case_id")))
        return policy_key(record.policy_id, record.policy_version) if type(record) is Policy else b""
    if type(message) is JoinCase or type(message) is LeaveCase:
        return case_key(message.path, message.case_id)
    if type(message) is AssignOutcomes:
        return decision_key(message.path, message.decision_id)
    if type(message) is Refusal:
        return _holder_key(message.path, message.decision_id, message.case_id)
    return (
        feed_key(message.path, message.source)
        if type(message) is SourceProgress or type(message) is CoverageDeclaration
        else b""
    )


def _holder_key(path: str | None, decision_id: str | None, case_id: str | None) -> bytes:
    # A NUL ends the path within a key, and no declared path contains one.
    if not path or "\0" in path:
        return b""
    return decision_key(path, decision_id) if decision_id else case_key(path, case_id) if case_id else b""


def encoded(messages: Iterable[Message]) -> tuple[list[bytes], list[bytes]]:
    """Keys and messages as an engine receives them. Those for one key are together, and keep their order."""
    pairs = sorted([(key_of(message), encode_message(message)) for message in messages], key=itemgetter(0))
    return [key for key, _ in pairs], [message for _, message in pairs]


class Partitioning(Struct, frozen=True):
    """How a ledger's decisions and cases are divided. It is fixed when the ledger is made."""

    count: int = 1
    hash: str = CRC32

    def owner(self, key: bytes) -> int:
        """The partition of an entity. A decision and a case with the same id share one."""
        if self.hash == CRC32:
            return crc32(key.partition(b"\0")[2]) % self.count
        return xxh3_64_intdigest(key[1:]) % self.count
