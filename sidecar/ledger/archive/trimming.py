"""Deletes from the topics what the archive holds and consumers have had time to read.

Consumers of the training topic start from its beginning and need the whole journal, so those two are never trimmed.
"""

from datetime import UTC, datetime, timedelta

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from sidecar.errors import SidecarError
from sidecar.ledger.archive.tables import Archive
from sidecar.ledger.topic import LedgerTopic

_TIMEOUT_S = 60
_NONE_SO_YOUNG = -1


def trim(topic: LedgerTopic, archive: Archive, after: timedelta) -> int:
    """Return by how many offsets the topic's start has moved."""
    if topic.has_retention():
        # Commands without the archive read such a topic as it is, and could not tell that it was trimmed too.
        raise SidecarError(
            f"the archive is up to date, but topic {topic.name} is not trimmed while it has a retention: "
            "set its retention.ms and retention.bytes to -1, or remove archive.trim_after"
        )
    table, firsts = archive.table(topic.stream), topic.firsts()
    table.require_whole()
    cutoff_ms = max(0, int((datetime.now(UTC) - after).timestamp() * 1000))
    held = table.offsets(firsts)
    try:
        request = {TopicPartition(topic.name, one): OffsetSpec.for_timestamp(cutoff_ms) for one in held}
        cuts = []
        for place, answer in topic.admin.list_offsets(request, request_timeout=_TIMEOUT_S).items():
            # A leader that does not answer gives another negative offset, and its partition waits for the next run.
            young, archived = answer.result().offset, held[place.partition]
            if (cut := archived if young == _NONE_SO_YOUNG else min(archived, young)) > firsts[place.partition]:
                cuts.append(TopicPartition(topic.name, place.partition, cut))
        for answer in topic.admin.delete_records(cuts, request_timeout=_TIMEOUT_S).values() if cuts else ():
            answer.result()
    except KafkaException as failure:
        error = failure.args[0]
        cause = "allow Delete on it" if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED else error.str()
        raise SidecarError(f"the archive is up to date, but topic {topic.name} cannot be trimmed: {cause}") from None
    return sum(cut.offset - firsts[cut.partition] for cut in cuts)
