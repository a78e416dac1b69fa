"""Reads the committed loads from the staging topic, as fast as the join applies them."""

import logging
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from sidecar.intake.privacy import Privacy
from sidecar.join import loads
from sidecar.join.loads import Load
from sidecar.kafka.reading import fetch_offsets, new_consumer
from sidecar.rules.messages import Item
from sidecar.runtime.loads import blocks
from sidecar.settings import Settings

_log = logging.getLogger(__name__)
_BLOCKS_AT_ONCE = 4
_BLOCKS_AHEAD = 24
"""How many blocks may be on their way. Live records queue behind them in the log."""


class Loader:
    def __init__(self, settings: Settings, admin: AdminClient, committed: list[Load]) -> None:
        self._kafka, self._admin, self._privacy = settings.kafka, admin, Privacy(settings)
        self.loads = committed
        """The checkpoint's own list, which is changed in place."""
        self._consumer: Consumer | None = None

    def take(self, clock: int) -> Iterator[Item]:
        """The items of the next blocks, if the join is ready for them."""
        for _ in range(_BLOCKS_AT_ONCE):
            if not (load := loads.current(self.loads)) or load.is_lost or load.hold - clock > _BLOCKS_AHEAD:
                return
            if (items := self._next(load)) is None:
                return
            yield from items

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
            self._consumer = None

    def _next(self, load: Load) -> list[Item] | None:
        """None if nothing has been fetched. A block of another load gives no items."""
        if not (consumer := self._consumer or self._open(load)) or (message := consumer.poll(0)) is None:
            return None
        error, offset, commit = message.error(), message.offset() or 0, load.commit
        if error and error.code() not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            raise KafkaException(error)
        if offset >= commit.end or (error and error.code() == KafkaError._AUTO_OFFSET_RESET):
            return self._give_up(load)
        if error or message.key() != commit.id.encode():
            return []
        if (items := blocks.unpack(load, message.value() or b"", self._privacy)) is None:
            return self._give_up(load)
        load.pass_block(len(items), offset + 1)
        if not load.is_pending:
            self.close()
        return items

    def _open(self, load: Load) -> Consumer | None:
        tp = (load.topic, 0)
        first, end = (fetch_offsets(self._admin, [tp], high=high)[tp] for high in (False, True))
        if end < load.commit.end:
            self._give_up(load)
            return None
        self._consumer = new_consumer(self._kafka, "intake", 256 << 10)
        self._consumer.assign([TopicPartition(*tp, max(first, load.offset))])
        return self._consumer

    def _give_up(self, load: Load) -> list[Item]:
        self.close()
        load.is_lost = True
        _log.error(
            "the clock is held by a load whose records are gone: see `sidecar status`", extra={"load": load.commit.id}
        )
        return []
