"""The topic settings that the sidecar depends on, and what goes wrong without each."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

DAY_MS = 86_400_000
OWN_MESSAGE_BYTES = 8_000_000
"""Nothing that the join writes is larger."""
INPUT_MESSAGE_BYTES = 1_500_000
"""A refused record of 1 MiB, in base64 and with its ids, as the HTTP intake passes it on."""


class Alter(Enum):
    """When a worker changes a setting by itself."""

    ALWAYS = auto()
    IF_INHERITED = auto()
    """A value that is set on the topic is somebody's choice. One that comes from the cluster's defaults is not."""
    NEVER = auto()


@dataclass(frozen=True)
class Requirement:
    key: str
    value: str
    """What to set when the present value is not accepted."""
    accepts: Callable[[str], bool]
    harm: str
    """Follows "so", in a sentence that begins with the present value."""
    vital: bool = True
    """A worker does not start without it. Otherwise it warns."""
    alter: Alter = Alter.IF_INHERITED
    may_be_unreported: bool = False
    """A cluster that does not report this setting has no such hazard."""
    may_be_chosen: bool = False
    """It is vital only while the value is inherited."""


def _policy(value: str, harm: str, alter: Alter = Alter.IF_INHERITED, *, vital: bool = True) -> Requirement:
    return Requirement("cleanup.policy", value, lambda found: found == value, harm, vital, alter)


def _unlimited(found: str) -> bool:
    return int(found) < 0


def is_compacted(cleanup_policy: str) -> bool:
    return "compact" in cleanup_policy


def room_for(least: int, wanted: int) -> tuple[Requirement, ...]:
    def fits(found: str) -> bool:
        return int(found) >= least

    harm = f"Kafka would refuse some of the sidecar's messages, which take up to {least:,} bytes"
    return (
        Requirement("max.message.bytes", str(wanted), fits, harm, alter=Alter.ALWAYS),
        Requirement("segment.bytes", str(128 << 20), fits, harm, alter=Alter.ALWAYS, may_be_unreported=True),
    )


def kept_for_ever(harm: str, *, may_be_chosen: bool = False) -> tuple[Requirement, ...]:
    limits = ("retention.ms", "retention.bytes")
    return (
        _policy("delete", harm),
        *(Requirement(key, "-1", _unlimited, harm, may_be_chosen=may_be_chosen) for key in limits),
    )


def tombstones_last(least_ms: int, harm: str) -> Requirement:
    """Redpanda reports -1 or nothing where it never removes a tombstone."""
    return Requirement(
        "delete.retention.ms",
        str(least_ms),
        lambda found: _unlimited(found) or int(found) >= least_ms,
        harm,
        may_be_unreported=True,
    )


def at_most(key: str, most: int, harm: str) -> Requirement:
    return Requirement(key, str(most), lambda found: 0 < int(found) <= most, harm, vital=False)


def durability(replicas: int) -> tuple[Requirement, ...]:
    """For a topic with this replication factor. Redpanda writes to a majority, and reports neither setting."""
    wanted = min(2, max(1, replicas - 1))

    def in_sync(accepts: Callable[[int], bool], harm: str, *, vital: bool = False) -> Requirement:
        key = "min.insync.replicas"
        return Requirement(key, str(wanted), lambda found: accepts(int(found)), harm, vital, may_be_unreported=True)

    return (
        in_sync(lambda n: n <= replicas, f"with a replication factor of {replicas} no write is safe", vital=True),
        in_sync(lambda n: n >= wanted, "losing one broker can lose records that Kafka has acknowledged"),
        in_sync(lambda n: n != replicas or n == 1, "writing stops whenever one broker is down"),
        Requirement(
            "unclean.leader.election.enable",
            "false",
            lambda found: found == "false",
            "a replica that lacks acknowledged records can become the leader",
            vital=False,
            may_be_unreported=True,
        ),
    )


BROKER_TIME = Requirement(
    "message.timestamp.type",
    "LogAppendTime",
    lambda found: found == "LogAppendTime",
    "a producer's clock would be taken for the time at which a message arrived",
    alter=Alter.ALWAYS,
)
NOT_COMPACTED = Requirement(
    "cleanup.policy",
    "delete",
    lambda found: not is_compacted(found),
    "Kafka removes records before they are read, and may have done so already",
    alter=Alter.NEVER,
)
INPUT_RETENTION = Requirement(
    "retention.ms",
    str(30 * DAY_MS),
    lambda found: _unlimited(found) or int(found) >= 7 * DAY_MS,
    "records are lost if the workers are down for that long",
    vital=False,
    alter=Alter.NEVER,
)
LOAD_RETENTION = (
    Requirement(
        "retention.ms",
        str(7 * DAY_MS),
        lambda found: DAY_MS <= int(found) <= 30 * DAY_MS,
        "a load is either deleted before it is applied, or stays long after its records are erased",
        vital=False,
    ),
    Requirement("retention.bytes", "-1", _unlimited, "a large load is deleted before it is applied", vital=False),
)
COMPACTED = _policy("compact", "Kafka would delete values that still stand")
_ERASED_STAYS = "what has been erased can stay in the topic for ever"
COMPACTED_IN_TIME = at_most("max.compaction.lag.ms", 7 * DAY_MS, _ERASED_STAYS)
BETTER_COMPACTED = _policy("compact", _ERASED_STAYS, Alter.NEVER, vital=False)
