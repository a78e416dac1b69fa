"""A dropped outcome never reads as silence: an outage goes first, and the client does not vouch over it."""

import json
import os
import threading
from datetime import UTC, date, datetime, timedelta

import pytest

from sidecar.client import Client, ClientError, Stats, losses
from sidecar.client.losses import Losses
from sidecar.client.outbox import Outbox
from sidecar.client.spans import BEGINNING
from sidecar.client.transports import EncodedRecord
from sidecar.rules.messages import Arrival
from sidecar.rules.records import Heartbeat, Outage, Outcome
from tests.client.test_client import nowhere, url
from tests.runtime.http.test_intake import Sink, server
from tests.services import wait_for

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
MARGIN, HOUR = timedelta(seconds=5), timedelta(hours=1)
REPORT = {"target": "specialist_needed", "source": "helpdesk", "value": 1}
UNWRITABLE = REPORT | {"value": float("nan")}


class Requests(Sink):
    """Keeps the records of each request apart."""

    def __init__(self):
        super().__init__()
        self.requests = []

    async def store(self, items):
        await super().store(items)
        self.requests.append([type(item.record) for item in items if isinstance(item, Arrival)])

    def spans(self, kind):
        records = [item.record for item in self.items if isinstance(item, Arrival)]
        return [(record.since, record.event_time) for record in records if type(record) is kind]


@pytest.fixture
def sink():
    with server(sink=Requests(), max_body_bytes=4096) as sink:
        yield sink


@pytest.fixture
def client(sink):
    with Client("support", url=url(sink), buffer_bytes=2 << 20, timeout=60) as client:
        yield client


@pytest.mark.parametrize(
    "fault",
    [{"value": float("nan")}, {"event_id": object()}, {"value": "x" * (1 << 20)}, {"value": "x" * 5000}],
    ids=["not a number", "not JSON", "over the client's limit", "over the server's limit"],
)
def test_the_outage_is_stored_before_any_later_report_is_sent(sink, client, fault):
    client.outcome("d1", **REPORT | fault, event_time=NOON)
    client.outcome("d2", **REPORT)
    client.heartbeat("helpdesk")
    assert client.flush()
    assert sink.requests == [[Outage], [Outcome], [Heartbeat]]
    assert sink.spans(Outage) == [(NOON - MARGIN, NOON + MARGIN)]
    assert (sink.items[0].path, sink.items[0].record.source) == ("support", "helpdesk")
    assert client.stats == Stats(sent=2, buffered=0, dropped=1, quarantined=0)


def test_a_full_buffer_has_room_for_the_outage_which_spans_all_that_was_dropped(sink):
    with Client("support", url=url(sink), buffer_bytes=400, timeout=60) as client:
        sink.broken = True
        dropped = [n for n in range(500) if not client.outcome(n, **REPORT, event_time=NOON + n * HOUR)]
        assert not client.flush(0.3)
        sink.broken = False
    assert sink.spans(Outage) == [(NOON + dropped[0] * HOUR - MARGIN, NOON + 499 * HOUR + MARGIN)]


def test_a_strict_client_declares_what_it_raises_for(sink):
    client = Client("support", url=url(sink), strict=True, timeout=60)
    with pytest.raises(ClientError):
        client.outcome("d1", **UNWRITABLE)
    with pytest.raises(ClientError):
        client.close()
    assert sink.requests == [[Outage]]


@pytest.mark.parametrize(
    ("fields", "since", "until"),
    [
        ({}, "now", "now"),
        ({"event_time": NOON.timestamp() * 1000}, NOON, NOON),
        ({"event_time": NOON, "sequence": 7}, NOON, NOON),
        ({"event_time": NOON, "event_id": "e1"}, NOON, NOON),
        ({"event_time": "2025-03-01T12:00:00"}, NOON - 14 * HOUR, NOON + 36 * HOUR),
        ({"event_time": date(2025, 3, 1)}, NOON - 26 * HOUR, NOON + 24 * HOUR),
        ({"event_time": "2025-03-01Z"}, NOON - 12 * HOUR, NOON + 12 * HOUR - timedelta(microseconds=1)),
        ({"event_time": "last Tuesday"}, None, "now"),
        ({"event_time": object()}, None, "now"),
        ({"event_time": float("nan")}, None, "now"),
        ({"event_time": "2999-01-01T00:00:00Z"}, None, "now"),
        ({"event_time": NOON, "corrects": "e1"}, None, "now"),
        ({"event_time": NOON, "event_id": "e1", "sequence": 7}, None, "now"),
    ],
)
def test_the_outage_reaches_as_far_as_the_outcome_could(sink, client, fields, since, until):
    before = datetime.now(UTC)
    client.outcome("d1", **UNWRITABLE, **fields)
    after = datetime.now(UTC)
    assert client.flush()
    [(start, end)] = sink.spans(Outage)
    if since == "now":
        assert before <= start + MARGIN <= after
    else:
        assert start == (since - MARGIN if since else BEGINNING)
    assert before <= end - MARGIN <= after if until == "now" else end == until + MARGIN


@pytest.mark.parametrize(("name", "outages"), [(None, 1), ("", 1), (float("nan"), 1), ("x" * 1025, 1), ("d1", 0)])
def test_a_quarantined_outcome_needs_an_outage_only_if_it_names_no_label(sink, client, name, outages):
    assert client.outcome(name, **REPORT, sample_probability=2)
    assert client.flush()
    assert (len(sink.spans(Outage)), client.stats.quarantined) == (outages, 1)


def test_an_update_and_a_delete_carry_their_sequence(sink, client):
    client.action("d1", action="a", sequence=1)
    client.outcome("d1", **REPORT | {"value": None}, event_id="e1", sequence=2)
    assert not client.outcome("d1", **REPORT, event_id="e1", sequence=float("nan"))
    assert client.flush()
    action, delete = (item.record for item in sink.items if type(item.record) is not Outage)
    assert (action.sequence, delete.sequence, delete.value) == (1, 2, None)


def test_the_callers_own_outage_keeps_its_place_between_heartbeats_which_may_mend_it(sink, client):
    client.heartbeat("helpdesk", since=NOON, event_time=NOON + HOUR)
    client.outage("helpdesk", since=NOON, event_time=NOON + HOUR, reason="the export failed")
    client.heartbeat("helpdesk", since=NOON, event_time=NOON + 2 * HOUR)
    assert client.flush()
    assert sink.requests == [[Heartbeat], [Outage], [Heartbeat]]
    assert (sink.items[1].record.reason, sink.spans(Heartbeat)[1]) == ("the export failed", (NOON, NOON + 2 * HOUR))


@pytest.mark.parametrize(
    ("fields", "since"),
    [
        ({"since": NOON, "reason": "x" * 5000}, NOON - MARGIN),
        ({"since": NOON, "reason": object()}, NOON - MARGIN),
        ({"since": NOON.replace(tzinfo=None)}, NOON - 14 * HOUR - MARGIN),
        ({"since": NOON, "event_time": NOON - HOUR}, NOON - HOUR - MARGIN),
        ({"since": None}, BEGINNING),
    ],
)
def test_an_outage_of_the_callers_that_cannot_go_is_replaced(sink, client, fields, since):
    client.outage("helpdesk", **{"event_time": NOON} | fields)
    client.heartbeat("helpdesk")
    assert client.flush()
    [(start, end)] = sink.spans(Outage)
    assert (sink.requests, start) == ([[Outage], [Heartbeat]], since) and end > NOON


@pytest.mark.parametrize(
    ("since", "until", "sent"),
    [
        (-2, -1, [(NOON - 2 * HOUR, NOON - HOUR)]),
        (1, 2, [(NOON + HOUR, NOON + 2 * HOUR)]),
        (-1, 1, [(NOON - HOUR, NOON - MARGIN), (NOON + MARGIN, NOON + HOUR)]),
        (0, 1, [(NOON + MARGIN, NOON + HOUR)]),
        (-1, 0, [(NOON - HOUR, NOON - MARGIN), (None, NOON)]),
    ],
)
def test_a_heartbeat_vouches_for_everything_but_the_lost_time(sink, client, since, until, sent):
    client.outcome("d1", **UNWRITABLE, event_time=NOON)
    assert client.flush()
    client.heartbeat("helpdesk", since=NOON + since * HOUR, event_time=NOON + until * HOUR)
    client.heartbeat("another", since=NOON - HOUR, event_time=NOON + HOUR)
    assert client.flush()
    assert sink.spans(Heartbeat) == [*sent, (NOON - HOUR, NOON + HOUR)]
    assert client.stats.sent == 2


def test_a_second_loss_of_one_outcome_is_no_copy_of_the_first(sink, client):
    for _ in range(2):
        client.outcome("d1", **UNWRITABLE, event_time=NOON)
        assert client.flush()
    assert len({item.record.event_id for item in sink.items}) == 2


def test_a_heartbeat_that_the_outage_overtakes_is_clipped_too(sink, client):
    sink.open = False
    client.decision("in flight", selected="a")
    wait_for(lambda: sink.items, 30, "the first request")
    client.heartbeat("helpdesk", since=NOON - HOUR)
    client.outcome("d1", **UNWRITABLE, event_time=NOON)
    sink.open = True
    assert client.flush()
    assert sink.requests[1] == [Outage]
    assert [since for since, _ in sink.spans(Heartbeat)] == [NOON - HOUR, NOON + MARGIN]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_vouch_for_what_its_parent_lost(sink, client):
    client.outcome("d1", **UNWRITABLE, event_time=NOON)
    assert client.flush()
    if (child := os.fork()) == 0:
        os._exit(not (client.heartbeat("helpdesk", since=NOON) and client.flush()))
    assert os.waitpid(child, 0)[1] == 0
    assert [since for since, _ in sink.spans(Heartbeat)] == [NOON + MARGIN]


def test_sources_past_the_limit_share_one_span_and_are_still_declared(sink, client, monkeypatch):
    monkeypatch.setattr(losses, "SOURCES_KEPT", 2)
    for number in range(50):
        client.outcome("d1", **UNWRITABLE | {"source": number}, event_time=NOON + number * HOUR)
    client.heartbeat("49", since=NOON + 2 * HOUR, event_time=NOON + 60 * HOUR)
    assert client.flush()
    assert [item.record.source for item in sink.items] == ["0", "1", "49", "49"]
    assert sink.spans(Outage)[2] == (NOON + 2 * HOUR - MARGIN, NOON + 49 * HOUR + MARGIN)
    assert sink.spans(Heartbeat) == [(NOON + 49 * HOUR + MARGIN, NOON + 60 * HOUR)]


class TakesOnlyOutages:
    """A way out on which the buffer cannot be emptied in time, though a short record can still pass."""

    def __init__(self):
        self.stored, self.done = [], threading.Event()

    def send(self, batch):
        if batch[0].kind != "outage":
            raise OSError("too slow")
        self.stored += [json.loads(record.data) for record in batch]
        return []

    def disconnect(self):
        self.done.set()


def test_what_is_left_at_close_is_declared_if_anything_can_still_be_sent():
    transport = TakesOnlyOutages()
    outbox = Outbox(transport, Losses("support"), 1000, timeout=1)
    data = json.dumps({"type": "outcome", "event_time": NOON.isoformat()} | REPORT).encode()
    outbox.put(EncodedRecord("outcome", data), False)
    outbox.close()
    assert transport.done.wait(30)
    assert [(one["source"], one["since"]) for one in transport.stored] == [("helpdesk", "2025-03-01T11:59:55Z")]


def test_an_outage_that_cannot_be_sent_at_close_is_logged_whole(sink, caplog):
    with Client("support", url=nowhere(), timeout=0.1) as client:
        client.outcome("d1", **REPORT, event_time=NOON)
    [line] = [line for line in caplog.messages if "outage unsent" in line]
    assert sink.post(line[line.index("{") :].encode()).body["accepted"] == 1
    assert sink.spans(Outage) == [(NOON - MARGIN, NOON + MARGIN)]


def test_batches_are_whole_again_after_an_oversized_record(sink, client):
    client.decision("large", selected="a", candidates=["x" * 5000])
    assert client.flush()
    sink.open = False
    client.decision("in flight", selected="a")
    wait_for(lambda: sink.items, 30, "the first request")
    for number in range(20):
        client.decision(number, selected="a")
    sink.open = True
    assert client.flush()
    assert list(map(len, sink.requests)) == [1, 20]
