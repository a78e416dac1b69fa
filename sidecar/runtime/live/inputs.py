"""The intake of one partition: reads its share of the input topics, roughly in time order, and routes the records."""

import logging
import time
from collections import defaultdict
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from sidecar.intake.left_out import Tally
from sidecar.intake.reader import Reader, Unavailable
from sidecar.join import loads
from sidecar.join.routing import Partitioning, encode_message, key_of
from sidecar.kafka.input_problems import InputProblem
from sidecar.kafka.reading import TopicAndPartition, headers_of
from sidecar.rules import admission, ticks
from sidecar.rules.codes import Reason
from sidecar.rules.feeds import LONG_AGO
from sidecar.rules.messages import Arrival, EncodedMessage, Refusal
from sidecar.rules.records import FOR_EVERY_LEDGER, NATIVE_TOPICS, ON_EVERY_PARTITION, ControlRecord, Origin
from sidecar.runtime.live import losses
from sidecar.runtime.live.checkpoint import Checkpoint, InputPosition
from sidecar.runtime.live.end_offsets import EndOffsets, input_topics
from sidecar.runtime.live.fetcher import Fetcher
from sidecar.runtime.live.input_partition import InputPartition
from sidecar.runtime.live.loader import Loader
from sidecar.runtime.live.meta import native_topics
from sidecar.runtime.loads.topic import commit_in
from sidecar.settings import Settings

_log = logging.getLogger(__name__)
_FORWARD, _FORWARD_BYTES = 1000, 1 << 20
"""At most, from one input partition in one batch. The bytes are those that the records decode to."""
_CLOCK_HELD_S = 3.0
"""A clock that has not moved for this long is not catching up, so the inputs stop waiting for it."""
_CLOCK_STEP = ticks.PER_SECOND // 1000
"""A smaller step is no sign of catching up: a load moves the clock by a tick for each block."""
_REGISTRY_RETRY_S = 2.0
_SPECIAL = frozenset([*ON_EVERY_PARTITION, *ControlRecord.__args__])
_Routed = dict[int, list[tuple[datetime, EncodedMessage]]]


class BlockedInput(NamedTuple):
    topic: str
    partition: int
    """Negative for the whole topic."""
    problem: InputProblem

    def describe(self) -> str:
        return self.problem.describe(self.topic, self.partition)


class Inputs:
    def __init__(
        self, settings: Settings, partition: int, partitioning: Partitioning, at: Checkpoint, loader: Loader
    ) -> None:
        self._loader, self._owner_of_key = loader, partitioning.owner
        self._settings, self._kafka, self._partition = settings, settings.kafka, partition
        self._sources: dict[str, str | int] = {self._kafka.topic(name): at for at, name in enumerate(NATIVE_TOPICS)}
        self.tally = Tally()
        """What became of the messages of mapped inputs. Whoever commits a batch counts and clears it."""
        self._readers = dict.fromkeys(self._sources, Reader(settings))
        self._readers |= {
            topic: Reader(settings, names, tally=self.tally) for topic, names in settings.input_topics().items()
        }
        self._mapped = set(settings.input_topics())
        self._followed_controls: set[str] = set()
        self._positions = {(position.topic, position.partition): position for position in at.inputs}
        self._offsets: EndOffsets | None = None
        self._clock, self._clock_moved_s = ticks.BEGINNING, time.monotonic()
        self._registry_failed_s = 0.0
        self.active: dict[TopicAndPartition, InputPartition] = {}
        self.fetcher = Fetcher(self._kafka, self.active)
        self.unreadable: list[BlockedInput] = []
        """The topics that cannot be read at all. They hold the clock in every partition."""
        self.blocked: list[BlockedInput] = []
        """The unreadable topics, and those of its own input partitions that have a problem."""
        self.read = at.watermarks.input
        """Every record of these inputs up to this tick has been forwarded."""

    @property
    def positions(self) -> list[InputPosition]:
        """It includes the positions of inputs that have left the settings, which resume there if they come back."""
        return list(self._positions.values())

    @property
    def has_work(self) -> bool:
        """Whether records, or the blocks of a load, are waiting to be forwarded."""
        return any(one.messages for one in self.active.values()) or bool(loads.current(self._loader.loads))

    def follow(self, offsets: EndOffsets) -> None:
        if offsets is self._offsets:
            return
        before, self._offsets = self._offsets, offsets
        if before is None or before.layout != offsets.layout:
            self._take_share(offsets)
        for tp, one in self.active.items():
            self._compare(tp, one, offsets)
        self._note_blocked()

    def _take_share(self, offsets: EndOffsets) -> None:
        topics = input_topics(self._kafka, offsets.version)
        for topic in native_topics(offsets.version.follows):
            self._readers.setdefault(topic, self._readers[self._kafka.topic("control")])
        self._followed_controls = {f"{prefix}.control" for prefix in offsets.version.follows}
        self.unreadable = [
            BlockedInput(topic, -1, InputProblem.ABSENT if topic in self._readers else InputProblem.UNMAPPED)
            for topic in topics
            if topic not in offsets.topic_ids or topic not in self._readers
        ]
        readable = set(topics) - {one.topic for one in self.unreadable}
        for tp in [tp for tp in self.active if tp[0] not in readable]:
            self.fetcher.release(self.active.pop(tp))
        for tp in [*offsets.ends, *self._positions]:  # A topic that is made again may have fewer partitions.
            if tp[0] in readable and tp not in self.active and self._owner(*tp) == self._partition:
                self._activate(tp, offsets)

    def _owner(self, topic: str, partition: int) -> int:
        """Partition 2 of every native topic goes to the same intake, which joins the records that it has by id."""
        spread = 0 if topic in self._sources else xxh3_64_intdigest(topic.encode())
        return (spread + partition) % self._kafka.partitions

    def _activate(self, tp: TopicAndPartition, offsets: EndOffsets) -> None:
        """A partition that was added while the ledger ran starts at 0, so that it cannot expire unnoticed."""
        topic, partition = tp
        first = offsets.version.first_seen.get(topic)
        start = 0 if first and partition >= first.partitions else None
        topic_id = first.topic_id if first and start is None else None
        position = self._positions.setdefault(tp, InputPosition(topic, partition, start, topic_id=topic_id))
        position.read = max(position.read, self.read)
        self.active[tp] = InputPartition(position)

    def _compare(self, tp: TopicAndPartition, one: InputPartition, offsets: EndOffsets) -> None:
        position, topic_id = one.position, offsets.topic_ids[tp[0]]
        position.topic_id = position.topic_id or topic_id
        if topic_id not in (None, position.topic_id) and one.loss_reason is None:
            one.discard()
            one.fault = InputProblem.REPLACED
        if one.is_lost and not one.messages and (reason := offsets.version.accepted_loss(position)) is not None:
            one.resume_after_loss(reason)
            self.fetcher.reconnect()
        if tp[0] in offsets.compacted and not one.is_lost:
            one.fault = InputProblem.COMPACTED
        elif one.fault is InputProblem.COMPACTED:
            one.fault = None
        if not one.is_lost:
            one.note_end(offsets.tick, offsets.ends.get(tp))

    def _note_blocked(self) -> None:
        own = [BlockedInput(*tp, problem) for tp, one in self.active.items() if (problem := one.problem)]
        for new in [one for one in own + (self.unreadable if self._partition == 0 else []) if one not in self.blocked]:
            extra = {"topic": new.topic, "problem": new.problem}
            _log.warning("the clock is held by %s", new.describe(), extra=extra)
        self.blocked = self.unreadable + own

    def forward(self, clock: int) -> dict[int, list[EncodedMessage]]:
        """Take the next records, by the partition that each is for, and move `read`."""
        if (offsets := self._offsets) is None:
            return {}
        routed: _Routed = defaultdict(list)
        now_ms = time.time_ns() // 1_000_000
        for tp, one in list(self.active.items()):
            if one.loss_reason is not None and (one.located or tp not in offsets.ends):
                self._declare_loss(tp, one, one.loss_reason, offsets, routed)
            one.update_watermark(offsets.tick)
        free = self._free(clock)
        horizons = [one.horizon_ms(now_ms) for one in free]
        horizons += [max(one.times_ms[:_FORWARD]) for one in free if len(one.times_ms) > _FORWARD and not one.fault]
        horizon = min(horizons, default=now_ms)
        for one in free:
            one.forwarded(self._route(one, horizon, now_ms, routed), now_ms)
            one.update_watermark(offsets.tick)
        for item in self._loader.take(clock):
            self._route_item(item, self._kafka.topic("control"), routed)
        if not self.unreadable:
            read = min([one.position.read for one in self.active.values()], default=offsets.tick)
            self.read = max(self.read, loads.limit(self._loader.loads, read))
        return {to: [message for _, message in sorted(timed, key=itemgetter(0))] for to, timed in routed.items()}

    def _free(self, clock: int) -> list[InputPartition]:
        """The partitions whose records may be forwarded now."""
        now_s = time.monotonic()
        if clock - self._clock >= _CLOCK_STEP:
            self._clock_moved_s = now_s
        self._clock = clock
        is_held, free = now_s - self._clock_moved_s > _CLOCK_HELD_S, []
        for one in self.active.values():
            if one.fault is InputProblem.NO_SCHEMA and now_s - self._registry_failed_s < _REGISTRY_RETRY_S:
                continue
            if one.fault is not InputProblem.COMPACTED and (not one.is_too_far_ahead(clock) or is_held):
                free.append(one)
        return free

    def _declare_loss(
        self, tp: TopicAndPartition, one: InputPartition, reason: str, offsets: EndOffsets, routed: _Routed
    ) -> None:
        """The outages commit together with the position that skips the loss."""
        position, stamp_ms = one.position, one.broker_stamp_ms()
        since_us = max(position.read // 2 + 1, ticks.micros(LONG_AGO))
        until_us = 1000 * (stamp_ms + 1) if stamp_ms and 1000 * stamp_ms > since_us else time.time_ns() // 1000
        span = ticks.from_micros(since_us), ticks.from_micros(until_us)
        origin = Origin(*tp, position.offset or 0)
        for outage in losses.outages(self._settings, offsets.version.rules, origin, *span, reason):
            key = key_of(outage)
            routed[self._owner_of_key(key)].append((outage.recorded, (key, encode_message(outage))))
        _log.warning("an accepted loss is skipped", extra={"topic": tp[0], "partition": tp[1]})
        one.loss_reason, position.topic_id = None, offsets.topic_ids[tp[0]]
        if tp not in offsets.ends:
            self.fetcher.release(self.active.pop(tp))
            del self._positions[tp]

    def _route(self, one: InputPartition, horizon_ms: int, now_ms: int, routed: _Routed) -> int:
        topic, partition = one.position.topic, one.position.partition
        read, source, mapped = self._readers[topic].read, self._sources.get(topic, topic), topic in self._mapped
        earliest_us, is_followed = one.position.read // 2 + 1, topic in self._followed_controls
        takes_loads = is_followed or topic == self._kafka.topic("control")
        count, size, last_ms, recorded = 0, 0, None, ticks.EPOCH
        for message, time_ms in zip(one.messages[:_FORWARD], one.times_ms, strict=False):
            if time_ms != last_ms:
                if horizon_ms < time_ms <= now_ms:
                    break
                last_ms, recorded = time_ms, ticks.from_micros(max(min(time_ms, now_ms) * 1000, earliest_us))
            if takes_loads and (commit := commit_in(message.value())):
                loads.enqueue(self._loader.loads, commit, recorded, topic.removesuffix("control") + "loads")
                count += 1
                continue
            origin = Origin(source, partition, message.offset())
            try:
                if mapped:
                    headers = headers_of(message, self._readers[topic].header_names)
                    items = read(message.value(), origin, recorded, message.key(), headers)
                elif (value := message.value()) and value.startswith(b"{"):
                    items = read(value, origin, recorded)
                else:  # Its schema id may be in a header.
                    items = read(value, origin, recorded, None, headers_of(message, ()))
            except Unavailable as error:
                if one.fault is None:
                    _log.warning("an input waits", extra={"topic": topic, "cause": str(error)})
                    one.fault = InputProblem.NO_SCHEMA
                self._registry_failed_s = time.monotonic()
                return count
            count += 1
            if is_followed:
                items = [item for item in items if type(item) is Arrival and type(item.record) in FOR_EVERY_LEDGER]
            for item in items:
                size += self._route_item(item, topic, routed)
            if size > _FORWARD_BYTES:
                break
        if count and one.fault is InputProblem.NO_SCHEMA:
            one.fault = None
        return count

    def _route_item(self, item: Arrival | Refusal, topic: str, routed: _Routed) -> int:
        """Return the bytes routed."""
        if type(item) is Refusal or type(item.record) in _SPECIAL:
            return self._route_special(item, topic, routed)
        key, encoded = key_of(item), encode_message(item)
        routed[self._owner_of_key(key)].append((item.recorded, (key, encoded)))
        return len(encoded)

    def _route_special(self, item: Arrival | Refusal, topic: str, routed: _Routed) -> int:
        kafka, control = self._kafka, self._kafka.topic("control")
        is_control = topic == control or topic in self._followed_controls
        if isinstance(item, Arrival) and isinstance(item.record, ControlRecord) and not is_control:
            item = admission.refusal(item, Reason.INVALID, f"A record of this type is taken only from topic {control}.")
        everywhere = isinstance(item, Arrival) and isinstance(item.record, ON_EVERY_PARTITION)
        key, encoded = key_of(item), encode_message(item)
        owner = self._owner_of_key(key) if key else self._partition
        receivers = range(kafka.partitions) if everywhere else [owner]
        for partition in receivers:
            routed[partition].append((item.recorded, (key, encoded)))
        return len(encoded) * len(receivers)

    def close(self) -> None:
        self.fetcher.close()
