import fcntl
import json
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition

from sidecar.cli import cli
from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.ledger import open_ledger
from sidecar.ledger.archive import writer
from sidecar.rules.ledger import STREAMS
from tests.evidence.desk import day
from tests.ledger.published import Published, busy

SAMPLE = Path(__file__).parent / "archive-1"


def archive(desk):
    options = ["archive", "--config", str(desk.config), "--out", str(desk.folder / "archive"), "--json"]
    return json.loads(CliRunner().invoke(cli, options, catch_exceptions=False).output)


def held(desk, folder):
    """Each decision's records in order, which is all the order that a ledger promises."""
    with open_ledger(desk.settings, folder) as ledger:
        streams = {name: [record | {"format": 1} for record in ledger.records(name)] for name in STREAMS}
        for records in streams.values():
            records.sort(key=lambda record: record.get("decision_id") or record.get("quarantine_id") or "")
        return ledger.clock, streams


def in_files(desk, stream):
    files = str(desk.folder / "archive" / stream / "*/*.parquet")
    return duckdb.execute("SELECT decision_id FROM read_parquet(?, hive_partitioning = true)", [files]).fetchall()


def test_an_archive_grows_outlives_the_topics_and_loses_only_what_is_erased(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix).advance(12)
    first = archive(desk)
    assert first["added"] == topics.sent
    everything = [TopicPartition(topics.kafka.topic("labels"), partition, -1) for partition in range(2)]
    for deleted in topics.admin.delete_records(everything).values():
        deleted.result()

    topics.advance(30)
    assert archive(desk)["added"] == {name: topics.sent[name] - first["added"][name] for name in STREAMS}
    assert held(desk, desk.folder / "archive") == held(desk, desk.ledger)
    frame = pl.read_parquet(desk.folder / "archive/labels", hive_partitioning=True)
    assert frame.height == topics.sent["labels"]
    assert (frame["recorded_date"] == frame["recorded_time"].dt.date()).all()

    topics.advance(40)
    with open_ledger(desk.settings, desk.folder / "archive") as reader:
        list(reader.lines("labels"))
        assert archive(desk)["purged"] > 0
        with pytest.raises(SidecarError, match="while it was read"):
            list(reader.lines("labels"))
    assert held(desk, desk.folder / "archive") == held(desk, desk.ledger)
    assert {name for stream in STREAMS[:3] for (name,) in in_files(desk, stream)} == set(
        map(str, {*range(12)} - {2, 3})
    )


def test_the_purge_takes_originals_that_hold_an_erased_id_and_keeps_their_entries(desk, kafka, prefix):
    def originals():
        files = str(desk.folder / "archive/quarantine/*/*.parquet")
        rows = duckdb.execute("SELECT json ->> 'record' FROM read_parquet(?) WHERE path IS NULL", [files]).fetchall()
        return {record for (record,) in rows}

    desk.records += ["about case-1", "about case-10"]
    topics = Published(busy(desk), kafka, prefix).advance(30)
    archive(desk)
    assert originals() == {'"about case-1"', '"about case-10"'}
    topics.advance(40)
    archive(desk)
    assert originals() == {None, '"about case-10"'}
    assert held(desk, desk.folder / "archive") == held(desk, desk.ledger)


def test_an_archive_that_is_interrupted_again_and_again_holds_each_record_once(desk, kafka, prefix, monkeypatch):
    topics = Published(busy(desk), kafka, prefix).advance(30)
    commit, calls, crashes = writer._commit, 0, 0

    def crashing(*arguments):
        nonlocal calls
        if (calls := calls + 1) % 5 == 0:
            raise InterruptedError(4, "the plug was pulled")
        commit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_commit", crashing)
        for crashes in range(1, 4):
            patch.setattr(writer, "_BATCH_BYTES", 2000 * crashes)
            with pytest.raises(SidecarError, match="the plug was pulled"):
                archive(desk)
            assert held(desk, desk.folder / "archive")[0] is None
    archive(desk)
    assert held(desk, desk.folder / "archive") == held(desk, desk.ledger)
    assert {stream: len(in_files(desk, stream)) for stream in STREAMS} == topics.sent


def test_it_refuses_a_gap_a_second_writer_and_other_topics(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix).advance(2)
    archive(desk)
    with (desk.folder / "archive/_lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(SidecarError, match="another `sidecar archive`"):
            archive(desk)

    topics.advance(30)
    for deleted in topics.admin.delete_records([TopicPartition(topics.kafka.topic("labels"), 0, -1)]).values():
        deleted.result()
    with pytest.raises(SidecarError, match="no longer has the offset"):
        archive(desk)

    Published(desk, kafka, prefix + "-other")
    with pytest.raises(SidecarError, match="an archive of other topics"):
        archive(desk)


def test_topics_and_their_archive_say_how_many_decisions_await_new_rules(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix)
    for each in (3, 0):
        topics.advance(30, unrevised=each)
        archive(desk)
        for folder in (None, desk.folder / "archive"):
            with open_cohort(desk.settings, folder) as cohort:
                assert cohort.unrevised == 2 * each


def test_an_archive_of_format_1_is_still_read(desk):
    with open_cohort(desk.settings, SAMPLE) as cohort:
        assert cohort.scope.as_of == day(30)
        assert cohort.rows("SELECT decision_id, value FROM cohort") == [{"decision_id": "a", "value": 1}]


def test_a_missing_part_or_a_newer_format_is_refused(desk):
    copy = shutil.copytree(SAMPLE, desk.folder / "copy")
    next(copy.glob("labels/*/*.parquet")).unlink()
    with pytest.raises(SidecarError, match="which is part of the archive"):
        held(desk, copy)
    (copy / "_archive.json").write_text('{"format": 2, "streams": []}')
    with pytest.raises(SidecarError, match="format version 2"):
        held(desk, copy)
