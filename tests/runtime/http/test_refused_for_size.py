"""A native topic that takes only small messages, as one made by hand may."""

import json
import secrets
from datetime import UTC, datetime

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from sidecar.kafka.topics import connect
from sidecar.operate import submit
from sidecar.rules.records import Origin
from sidecar.settings import parse_settings
from tests.kafka.test_topics import create
from tests.runtime.http.sidecars import decision
from tests.runtime.http.test_capture import SETTINGS, capture, native_messages


@pytest.fixture
def settings(kafka, prefix):
    settings = parse_settings(SETTINGS, {"SIDECAR_KAFKA__BOOTSTRAP": kafka.bootstrap, "SIDECAR_KAFKA__PREFIX": prefix})
    create(connect(settings.kafka), {f"{prefix}.actions": {"max.message.bytes": 100_000}})
    return settings


def action(name, size=1):
    return decision(name, type="action", action="a", details={"noise": secrets.token_hex(size)})


def test_the_intake_quarantines_the_one_record_and_stores_the_rest(kafka, prefix, settings, tmp_path):
    with capture(tmp_path, kafka.bootstrap, prefix) as sidecar:
        answer = sidecar.post([action("d1"), action("d2", 200_000), action("d3")], Authorization="Bearer s3cret")
    assert (answer.status, [one.get("reason") for one in answer.body["results"]]) == (200, [None, "too_large", None])
    read, stored = Reader(settings).read, native_messages(kafka.bootstrap, prefix)["actions"]
    items = [item for value in stored for item in read(value, Origin(2, 0, 0), datetime.now(UTC))]
    assert {item.decision_id: getattr(item, "reason", None) for item in items} == {
        "d1": None,
        "d2": "too_large",
        "d3": None,
    }
    assert len(items) == 3 and (items[-1].record_type, items[-1].path) == ("action", "support")


def test_an_operators_command_sends_the_rest_names_the_cause_and_resolves_nothing(kafka, prefix, settings):
    records = [action("d1"), action("d2", 200_000), action("d3"), action("d4", 1_100_000), {"type": "resolution"}]
    with pytest.raises(SidecarError, match=rf"refused 2 of the records for their size.*{prefix}\.actions"):
        submit.submit(settings, records)
    found = native_messages(kafka.bootstrap, prefix)
    assert sorted(json.loads(value)["decision_id"] for value in found["actions"]) == ["d1", "d3"]
    assert found["control"] == []
