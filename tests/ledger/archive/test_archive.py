import fcntl
import shutil

import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import open_cohort
from sidecar.kafka.reading import fetch_offsets
from sidecar.ledger import open_ledger
from sidecar.ledger.archive import tables, writer
from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.table import Table
from sidecar.ledger.archive.tables import CURRENT
from sidecar.operate import erase
from sidecar.operate.rebuild.diff import diff
from sidecar.operate.rebuild.remapping import Remapping
from sidecar.operate.rebuild.run import Request
from sidecar.operate.rebuild.source import Source
from sidecar.rules.ledger import STREAMS
from tests.ledger.archive.archives import KEPT, TRIMMED, archive, held, rows, set_archive, stored_text
from tests.ledger.published import Published, busy
from tests.services.s3 import S3


def on_topic(topics, stream):
    tps = [(topics.kafka.topic(stream), partition) for partition in range(1 if stream == "journal" else 2)]
    return sum(fetch_offsets(topics.admin, tps).values()) - sum(fetch_offsets(topics.admin, tps, high=False).values())


@pytest.fixture
def place(tmp_path, monkeypatch):
    """The section `[archive]`, for a real S3 server."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with S3(tmp_path / "s3") as server:
        yield "[archive]\n" + server.settings("{prefix}")


def test_s3_and_the_tail_read_as_one_until_an_erasure_is_gone_from_both(desk, kafka, prefix, place, monkeypatch):
    desk.records += ["about case-1", "about case-10"]
    topics = Published(busy(desk), kafka, prefix, place + 'trim_after = "1h"').advance(12)
    first = archive(desk)
    assert (first["added"], first["trimmed"]) == (topics.sent, {"labels": 0, "quarantine": 0})

    set_archive(desk, place + 'trim_after = "0s"')
    assert archive(desk)["trimmed"] == {name: topics.sent[name] for name in ("labels", "quarantine")}
    assert [on_topic(topics, stream) for stream in STREAMS] == [0, topics.sent["training"], 0, topics.sent["journal"]]
    topics.advance(40)
    whole, location = held(desk, desk.ledger), Location.of(desk.settings)
    assert held(desk) == whole

    with open_ledger(desk.settings) as reader:
        before = list(reader.lines("labels"))
        rival = Table(location, "labels")
        assert archive(desk)["purged"] > 0
        assert list(reader.lines("labels")) == before
        with pytest.raises(SidecarError, match="another `sidecar archive`"), location.failures("write"):
            rival.commit([], [], {"offset.0": 0})
        assert "'case-1'" in stored_text(location, "labels")

        monkeypatch.setattr(writer, "_REPLACED_HOURS", 0)
        assert archive(desk)["added"] == dict.fromkeys(STREAMS, 0)
        with pytest.raises(SidecarError, match="try again"):
            list(reader.lines("labels"))
    assert held(desk) == whole
    assert on_topic(topics, "labels") == on_topic(topics, "quarantine") == 0
    for table in ("labels", "training", "quarantine", CURRENT):
        text = stored_text(location, table)
        assert not [word for word in ("case-1'", 'case-1"', "case-1\\", "'late'") if word in text]
        assert ("about case-10" if table == "quarantine" else "case-2") in text
    assert sorted(int(row["decision_id"]) for row in rows(desk, CURRENT)) == [0, 1, *range(4, 12)]


def test_a_reader_without_the_whole_archive_refuses_trimmed_topics(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix, TRIMMED).advance(2)
    archive(desk)
    shutil.copytree(desk.folder / "archive", desk.folder / "older")
    topics.advance(30)
    with open_ledger(desk.settings) as overtaken:
        overtaken.archived("labels")
        archive(desk)
        with pytest.raises(SidecarError, match="no longer has the offset"):
            list(overtaken.lines("labels"))
    (target,) = diff(Request(desk.settings, Source(desk.settings, None), Remapping([], [], None), False)).targets
    assert (target.unchanged, target.changed) == (13, 0)

    set_archive(desk, "")
    with pytest.raises(SidecarError, match="has been trimmed"):
        held(desk)
    for name, complaint in (("older", "an older copy"), ("misspelt", "has been trimmed")):
        set_archive(desk, TRIMMED.replace('"archive"', f'"{name}"'))
        for attempt in (held, archive):
            with pytest.raises(SidecarError, match=complaint):
                attempt(desk)
    assert not (desk.folder / "misspelt").exists()

    archive(desk, "--accept-loss")
    with open_ledger(desk.settings) as ledger:
        assert ledger.lost_until("labels") and not ledger.lost_until("journal")
    Published(desk, kafka, prefix + "-other", KEPT).advance(2)
    for attempt in (held, archive):
        with pytest.raises(SidecarError, match="an archive of other topics"):
            attempt(desk)


def test_nothing_is_trimmed_for_a_copy_or_for_an_archive_that_has_lost_a_file(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix, KEPT).advance(30)
    assert archive(desk)["trimmed"] == {}
    set_archive(desk, TRIMMED)
    archive(desk, "--out", copy := desk.folder / "a % é#")
    next((desk.folder / "archive/delta/labels").glob("path-*/*/*.parquet")).unlink()
    with pytest.raises(SidecarError, match="which is part of the archive"):
        archive(desk)
    assert on_topic(topics, "labels") == topics.sent["labels"]

    topics.advance(40)
    archive(desk, "--out", copy)
    assert held(desk, copy) == held(desk, desk.ledger)
    assert "'case-1'" not in stored_text(Location.folder(copy), "labels")
    with (copy / "_lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(SidecarError, match="another `sidecar archive`"):
            archive(desk, "--out", copy)
    with pytest.raises(SidecarError, match="is not an archive"):
        archive(desk, "--out", desk.ledger)


def test_a_topic_with_a_retention_is_read_with_a_warning_and_never_trimmed(desk, kafka, prefix, caplog):
    topics = Published(busy(desk), kafka, prefix).advance(2)
    topics.retain("labels", 30)
    topics.lose("labels")
    expired = topics.sent["labels"]
    topics.advance(30)
    assert len(held(desk)[1]["labels"]) == topics.sent["labels"] - expired
    assert "oldest records" in caplog.text
    set_archive(desk, TRIMMED)
    with pytest.raises(SidecarError, match="not trimmed while it has a retention"):
        archive(desk)
    assert on_topic(topics, "labels") == len(rows(desk, "labels"))


def test_a_run_that_crashes_again_and_again_loses_and_repeats_nothing(desk, kafka, prefix, monkeypatch):
    topics = Published(busy(desk), kafka, prefix, TRIMMED).advance(40)
    whole, commit, allowed = held(desk, desk.ledger), Table.commit, 0

    def crashing(table, *changes):
        nonlocal allowed
        alone = held(desk, desk.folder / "archive")
        assert alone[0] is None or alone == whole
        if (allowed := allowed - 1) < 0:
            raise InterruptedError(4, "the plug was pulled")
        commit(table, *changes)

    monkeypatch.setattr(Table, "commit", crashing)
    monkeypatch.setattr(tables, "_PARSE_BYTES", 20_000)
    monkeypatch.setattr(tables, "_COMMIT_BYTES", 20_000)
    for allowed in (2, 5, 3):  # noqa: B007
        with pytest.raises(SidecarError, match="the plug was pulled"):
            archive(desk)
        assert held(desk) == whole and on_topic(topics, "labels") == topics.sent["labels"]
    allowed = 100
    archive(desk)
    assert held(desk) == whole and on_topic(topics, "labels") == 0


def test_a_failure_of_the_current_labels_keeps_no_erased_record_elsewhere(desk, kafka, prefix, monkeypatch):
    def full(*_):
        raise SidecarError("no room")

    topics = Published(busy(desk), kafka, prefix, TRIMMED).advance(40)
    monkeypatch.setattr(writer, "_REPLACED_HOURS", 0)
    monkeypatch.setattr(writer.current, "refresh", full)
    with pytest.raises(SidecarError, match="no room"):
        archive(desk)
    assert on_topic(topics, "labels") == 0 and "'case-1'" not in stored_text(Location.of(desk.settings), "labels")


def test_erasing_a_purged_case_again_finds_its_rows_in_the_training_topic(desk, kafka, prefix):
    desk.configure(desk.config.read_text().replace('"forever"', '"1d"'))
    desk.decide("forgotten", 1, case_id="c")
    desk.send("erasure", 35, case_id="c")
    Published(desk, kafka, prefix, TRIMMED).advance(40)
    archive(desk)
    assert rows(desk, "labels") == []
    with erase.open_for_erasing(desk.settings) as ledger:
        assert erase.plan(desk.settings, ledger, "support", ["c"], []).decisions == ["forgotten"]


def test_topics_and_their_archive_say_how_many_decisions_await_new_rules(desk, kafka, prefix):
    topics = Published(busy(desk), kafka, prefix, KEPT)
    for each in (3, 0):
        topics.advance(30, unrevised=each)
        archive(desk)
        for folder in (None, desk.folder / "archive"):
            with open_cohort(desk.settings, folder) as cohort:
                assert cohort.unrevised == 2 * each
