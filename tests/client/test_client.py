import inspect
import json
import subprocess
import sys
import textwrap
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from sidecar.client import Client, ClientError, Stats
from sidecar.client.encoding import encode
from sidecar.kafka import topics
from sidecar.parsing import native_types
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.runtime.http.sidecars import Sidecar
from tests.runtime.http.test_capture import native_messages
from tests.runtime.http.test_intake import PATHS, server
from tests.services import free_port, wait_for

TYPES = ("recommendation", "decision", "action", "outcome", "heartbeat", "outage", "policy")


def url(sink):
    return f"http://127.0.0.1:{sink.port}"


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def python(code):
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("kind", TYPES)
def test_each_call_takes_every_field_of_its_record(kind):
    fields = set(getattr(native_types, kind.title()).__struct_fields__) - {"path", "recorded_time", "day_start"}
    assert set(inspect.signature(getattr(Client, kind)).parameters) - {"self"} == fields


@pytest.mark.server
def test_the_manuals_calls_give_a_traceable_label_with_only_the_exit_to_flush_them(tmp_path):
    with Sidecar(tmp_path, PATHS) as sidecar:
        code = blocks("docs/reference/client.md", "python")[0].replace("http://127.0.0.1:9464", sidecar.url)
        loaded = python(code + "import sys; print(*sys.modules)").stdout.split()
        label = sidecar.labels()["d1"]
    assert (label["traceable"], label["overridden"], label["outcomes"][0]["value"]) == (True, True, 0)
    assert not {"faust", "aiohttp", "pydantic", "confluent_kafka", "numpy"} & set(loaded)


def test_the_manuals_updates_and_outage_are_all_accepted():
    with server() as sink, Client("support", url=url(sink), timeout=60) as client:
        exec(blocks("docs/reference/client.md", "python")[1], {"provenance": client})
    assert client.stats == Stats(sent=5, buffered=0, dropped=0, quarantined=0)


def test_the_values_of_a_model_server_become_plain_json():
    name, time = uuid.uuid4(), datetime(2026, 3, 1, tzinfo=UTC)
    fields = {
        "decision_id": name,
        "event_time": pd.Timestamp(time),
        "score": np.float32(0.5),
        "value": Decimal("12.50"),
        "shadow": np.False_,
        "selected": np.str_("a"),
        "reasons": np.array([1, 2]),
        "features": pd.Series({"age": 3.0, "income": np.nan}),
        "variant": None,
    }
    assert json.loads(encode(fields)) == {
        "decision_id": str(name),
        "event_time": "2026-03-01T00:00:00+00:00",
        "score": 0.5,
        "value": 12.5,
        "shadow": False,
        "selected": "a",
        "reasons": [1, 2],
        "features": {"age": 3, "income": None},
    }


def test_a_row_of_a_data_frame_is_sent_as_it_comes():
    features = {"a": pd.NA, "b": pd.NaT, "c": pd.Timedelta(seconds=90), "d": np.timedelta64(90 * 10**9, "ns")}
    features |= {"e": np.datetime64("2026-03-01T09:30", "ns"), "f": pd.Interval(1, 2), "g": np.datetime64("NaT", "ns")}
    with server() as sink, Client("support", url=url(sink), strict=True, timeout=30) as client:
        scores = {np.int64(1): np.float32(0.25), np.str_("b"): 0.75, "c": pd.NA}
        client.recommendation(7.0, model="m", model_version=1, case_id=pd.NA, features=features, scores=scores)
        client.decision(np.float32(7), selected=np.True_, case_id=np.nan, propensity=np.float32(1.0000001))
        client.outcome(np.nan, case_id=7.0, target="t", source="s", value=pd.Timedelta(minutes=2), corrects=pd.NA)
    recommendation, decision, outcome = (item.record for item in sink.items)
    assert [item.decision_id for item in sink.items] == ["7", "7", None]
    assert (recommendation.case_id, recommendation.scores) == (None, {"1": 0.25, "b": 0.75})
    assert list(recommendation.features.values()) == [
        None,
        None,
        "PT90S",
        "PT90S",
        "2026-03-01T09:30:00",
        "(1, 2]",
        None,
    ]
    assert (decision.selected, decision.case_id, decision.propensity) == ("true", None, 1)
    assert (outcome.case_id, outcome.value, outcome.corrects) == ("7", 120, None)


@pytest.mark.parametrize("missing", [pd.NA, pd.NaT, np.timedelta64("NaT", "ns"), Decimal("NaN")], ids=repr)
def test_a_missing_value_never_deletes_an_outcome(missing):
    with pytest.raises(ValueError, match="value is not a finite number"):
        encode({"value": missing, "corrects": "e1"})


def test_an_id_that_its_float_has_rounded_is_not_sent():
    with pytest.raises(ValueError, match="rounded"):
        encode({"decision_id": np.float32(16_777_217)})


def test_what_cannot_be_sent_is_counted_and_logged_and_the_rest_goes_on(caplog):
    loop = {}
    loop["self"] = loop
    with server() as sink, Client("support", url=url(sink), timeout=30) as client:
        for features in ({"a": object()}, loop, {"a": "x" * (1 << 20)}, {"a": "\ud800"}):
            assert not client.recommendation("d0", model="m", model_version=1, features=features)
        # As null, it would withdraw the outcome that it corrects.
        assert not client.outcome("d0", target="t", source="s", value=np.float64("nan"), corrects="e1")
        assert client.decision("", selected="a")
        features = {"age": 1}
        assert client.recommendation("d1", model="m", model_version=1, features=features)
        features["age"] = 2
    assert client.stats == Stats(sent=2, buffered=0, dropped=5, quarantined=1)
    assert sink.items[-1].record.features == {"age": 1}
    assert "value is not a finite number" in caplog.text and "quarantined as invalid" in caplog.text
    assert not client.decision("late", selected="a") and client.stats.dropped == 6


def test_an_outage_fills_the_buffer_and_what_fitted_is_sent_in_order_afterwards(caplog):
    with server() as sink, Client("support", url=url(sink), buffer_bytes=2000, timeout=30) as client:
        sink.broken = True
        taken = [f"d{n}" for n in range(100) if client.decision(f"d{n}", selected="a")]
        assert not client.flush(0.3)
        assert 0 < len(taken) < 100 and client.stats == Stats(0, len(taken), 100 - len(taken), 0)
        sink.broken = False
    assert [item.decision_id for item in sink.items] == taken
    lines = [line for line in caplog.messages if line.endswith("dropped decision: the buffer is full")]
    assert sum(int(line.split()[0]) for line in lines) == 100 - len(taken)


def test_a_batch_that_is_too_large_is_split_and_only_a_record_that_cannot_fit_is_dropped():
    with server(max_body_bytes=1024, token="s3cret") as sink:
        with Client("support", url=url(sink), token="s3cret\n", timeout=60) as client:
            for n in range(40):
                client.decision(n, selected="a" * (1000 if n == 7 else 1))
        assert [int(item.decision_id) for item in sink.items] == [n for n in range(40) if n != 7]
    assert client.stats == Stats(39, 0, 1, 0)


def test_a_wrong_token_is_named_and_what_is_left_at_close_counts_as_dropped(caplog):
    with server(token="s3cret") as sink, Client("support", url=url(sink), token="wrong", timeout=0.1) as client:
        client.decision("d1", selected="a")
        wait_for(lambda: "401" in caplog.text, 30, "the warning")
    assert client.stats == Stats(0, 0, 1, 0) and "dropped at close" in caplog.text


def test_a_strict_client_waits_for_room_and_raises_rather_than_drop():
    with server() as sink, Client("support", url=url(sink), buffer_bytes=500, strict=True, timeout=60) as client:
        for n in range(20):
            client.decision(n, selected="a")
    assert len(sink.items) == 20
    client = Client("support", url=nowhere(), buffer_bytes=150, strict=True, timeout=0.1)
    client.decision("d1", selected="a")
    for call in (lambda: client.decision("d2", selected="a"), client.flush, client.close):
        with pytest.raises(ClientError):
            call()


def test_threads_share_a_client():
    with server() as sink, Client("support", url=url(sink), timeout=60) as client, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda n: client.decision(n, selected="a"), range(3000)))
    assert sorted(int(item.decision_id) for item in sink.items) == list(range(3000))


FORKS = """
    import multiprocessing, os, sys
    from sidecar.client import Client
    client = Client("support", timeout=60, {})
    client.decision("connected", selected="a")
    assert client.flush()
    client.decision("buffered", selected="a")
    if (pid := os.fork()) == 0:
        client.decision("child", selected="a")
        sys.exit()
    worker = multiprocessing.get_context("fork").Process(target=lambda: client.decision("worker", selected="a"))
    worker.start()
    worker.join()
    assert (os.waitpid(pid, 0)[1], worker.exitcode) == (0, 0)
    client.decision("parent", selected="a")
"""
EACH_ONCE = ["buffered", "child", "connected", "parent", "worker"]


@pytest.mark.slow
def test_after_a_fork_each_process_sends_its_own_records_over_http():
    with server() as sink:
        python(FORKS.format(f"url={url(sink)!r}"))
    assert sorted(item.decision_id for item in sink.items) == EACH_ONCE


def test_after_a_fork_each_process_sends_its_own_records_to_kafka(kafka, prefix):
    environment = {"SIDECAR_KAFKA__BOOTSTRAP": kafka.bootstrap, "SIDECAR_KAFKA__PREFIX": prefix}
    settings = parse_settings(PATHS, environment | {"SIDECAR_KAFKA__PARTITIONS": "1"}).kafka
    topics.ensure_topics(topics.connect(settings), settings, topics.input_topics(settings))
    where = f"kafka={kafka.bootstrap!r}, prefix={prefix!r}"
    python(FORKS.format(where))
    calls = blocks("docs/reference/client.md", "python")[0].replace(
        'url="http://127.0.0.1:9464"', f"{where}, timeout=60"
    )
    python(calls + "provenance.outcome('d1', target='t', source='helpdesk', value=float('nan'))")
    found = {name: list(map(json.loads, values)) for name, values in native_messages(kafka.bootstrap, prefix).items()}
    assert sorted(record["decision_id"] for record in found["decisions"]) == sorted([*EACH_ONCE, "d1"])
    placed = {record["type"]: name for name, records in found.items() for record in records}
    assert placed == {kind: topics.TOPIC_OF_TYPE[kind] for kind in TYPES}


@pytest.mark.parametrize("where", [{}, {"url": "localhost:9464"}, {"url": "http://a", "kafka": "b"}])
def test_a_mistake_in_setting_it_up_is_raised_at_once(where):
    with pytest.raises(ValueError, match="url"):
        Client("support", **where)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["url='http://127.0.0.1:{}'", "kafka='127.0.0.1:{}'"])
def test_a_process_still_exits_while_nothing_answers_and_says_what_it_lost(where):
    client = f"Client('support', timeout=0.5, {where.format(free_port())})"
    result = python(f"from sidecar.client import Client; assert {client}.decision('d1', selected='a')")
    assert "1 x dropped at close" in result.stderr
