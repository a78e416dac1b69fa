"""The whole way, on an embedded sidecar: positives that the client dropped are gaps until they are sent again."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from sidecar.client import Client
from tests.rules.desk import settings_text
from tests.runtime.http.sidecars import Sidecar
from tests.services import wait_for

SILENT = 'kind = "exposed", silence = 0, silence_means = "every reopening is reported"'
SETTINGS = settings_text("requires = []", 'grace = "0s"', window="1d", reopened=SILENT)
POSITIVE = {"target": "needed", "source": "reopened", "value": 1}


@pytest.mark.server
def test_fifty_dropped_positives_never_become_negatives(tmp_path):
    start = datetime.now(UTC) - timedelta(days=10)
    noon = start + timedelta(hours=12)

    def settled(expected):
        def found():
            return Counter((label["value"], *label["gaps"]) for label in sidecar.labels().values())

        wait_for(lambda: found() == expected, 60, f"the labels {expected}")

    with Sidecar(tmp_path, SETTINGS) as sidecar:
        with Client("support", url=sidecar.url, timeout=60) as serving:
            for number in range(50):
                serving.decision(number, selected="a", event_time=start)
            serving.decision("after the loss", selected="a", event_time=start + timedelta(days=2))
        with Client("support", url=sidecar.url, buffer_bytes=140, timeout=60) as feed:
            assert not any(feed.outcome(n, **POSITIVE, event_id=f"event {n}", event_time=noon) for n in range(50))
            assert feed.heartbeat("reopened", since=start)
        settled({(None, "feed_outage"): 50, (0,): 1})

        with Client("support", url=sidecar.url, timeout=60) as feed:
            assert all(feed.outcome(n, **POSITIVE, event_id=f"event {n}", event_time=noon) for n in range(50))
        span = ("--from", start.isoformat(), "--to", (start + timedelta(days=1)).isoformat())
        vouched = sidecar.cli("vouch", "--config", "sidecar.toml", "--source", "reopened", *span, "--reason", "resent")
        assert vouched.returncode == 0, vouched.stderr
        settled({(1,): 50, (0,): 1})
        negatives = {label["decision_id"] for label in sidecar.records("labels") if label["value"] == 0}
    assert negatives == {"after the loss"}
