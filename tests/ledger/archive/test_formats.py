import json
import shutil
from pathlib import Path

import pytest
from deltalake import DeltaTable, Schema

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.tables import CURRENT, CURRENT_SCHEMA
from sidecar.ledger.columns import SCHEMAS
from sidecar.ledger.topics import TopicLedger
from tests.evidence.desk import day
from tests.ledger.archive.archives import KEPT, archive, held, rows
from tests.ledger.published import Published

SAMPLE = Path(__file__).parent / "archive-1"


def test_a_change_of_columns_needs_a_new_format():
    for name, schema in (SCHEMAS | {CURRENT: CURRENT_SCHEMA}).items():
        stored = DeltaTable(SAMPLE.with_name("archive-2") / "delta" / name).schema().fields
        assert [field for field in stored if field.name != "decision_date"] == Schema.from_arrow(schema).fields


@pytest.mark.parametrize("sample", ["archive-1", "archive-2"])
def test_each_format_is_still_read(desk, sample):
    with open_cohort(desk.settings, SAMPLE.with_name(sample)) as cohort:
        assert cohort.scope.as_of == day(30)
        assert cohort.rows("SELECT decision_id, value FROM cohort") == [{"decision_id": "a", "value": 1}]


def test_a_missing_part_or_a_newer_format_is_refused(desk):
    copy = shutil.copytree(SAMPLE, desk.folder / "copy")
    next(copy.glob("labels/*/*.parquet")).unlink()
    with pytest.raises(SidecarError, match="which is part of the archive"):
        held(desk, copy)
    (copy / "_archive.json").write_text('{"format": 3, "streams": []}')
    with pytest.raises(SidecarError, match="format version 3"):
        held(desk, copy)


def test_format_1_is_migrated_whole_and_goes_on_from_its_offsets(desk, kafka, prefix, monkeypatch):
    topics, copy = Published(desk, kafka, prefix, KEPT), shutil.copytree(SAMPLE, desk.folder / "archive")
    with pytest.raises(SidecarError, match="an archive of other topics"):
        archive(desk, "--out", copy)
    manifest, source = json.loads((copy / "_archive.json").read_text()), TopicLedger(desk.settings)
    for stream, copied in manifest["streams"].items():
        copied["topic_id"] = source.topic(stream).id
        for partition, offset in copied["offsets"].items():
            for _ in range(offset):
                topics.producer.produce(topics.kafka.topic(stream), b"archived already", b"key", int(partition))
    assert topics.producer.flush(60) == 0
    (copy / "_archive.json").write_text(json.dumps(manifest))
    before = held(desk, SAMPLE)
    with pytest.raises(SidecarError, match="which migrates it"):
        held(desk)

    with monkeypatch.context() as patch, pytest.raises(SidecarError):
        patch.setattr(Location, "stamp", lambda _: open(copy))  # noqa: SIM115
        archive(desk, "--out", copy)
    assert held(desk, copy) == before
    assert archive(desk, "--out", copy)["migrated"]
    assert held(desk, copy) == before
    assert not list(copy.glob("*/recorded_date=*"))

    desk.decide("b", 0, at=31)
    topics.advance(50)
    assert archive(desk, "--out", copy)["added"] == topics.sent
    assert {(row["decision_id"], row["value"]) for row in rows(desk, "current_labels")} == {("a", 1), ("b", 0)}
