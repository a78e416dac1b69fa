"""Which rules a ledger applies when its workers start with different settings."""

import pytest

from sidecar.errors import SidecarError
from sidecar.kafka import topics
from sidecar.kafka.reading import TopicReader
from sidecar.runtime.live.meta import Meta
from tests.live import Deployment

PATH = '[paths.p.targets.t]\nwindow = "%s"\nsources.s = { kind = "exposed" }\n'
PRIVACY = '[privacy]\npseudonymise = ["case_id"]\nkey = "%s"\n'


@pytest.fixture
def start(tmp_path, kafka, redis_server, prefix):
    """Propose settings as a starting worker does, and return the version that then applies."""

    def propose(text, partitions=2):
        live = Deployment(tmp_path, text, kafka.bootstrap, redis_server.url, prefix, partitions)
        topics.ensure_topics(live.admin, live.kafka, [t for t in topics.own_topics(live.kafka) if "meta" in t.name])
        with TopicReader(live.kafka, live.admin) as reader:
            meta = Meta(live.kafka, reader)
            meta.propose(live.settings)
        return meta.versions[-1]

    return propose


def test_a_worker_with_former_settings_does_not_bring_them_back_unless_the_revision_is_raised(start):
    first, second = start(PATH % "1d"), start(PATH % "2d")
    assert start(PATH % "1d") == second != first
    back = start("revision = 7\n" + PATH % "1d")
    assert (back.number, back.rules.digest, back.ledger_id) == (3, first.rules.digest, first.ledger_id)


def test_the_partition_count_cannot_change(start):
    start(PATH % "1d")
    with pytest.raises(SidecarError, match="partitions = 2"):
        start(PATH % "1d", partitions=3)


def test_a_change_of_the_pseudonym_key_must_be_accepted_and_then_bars_the_old_key(start):
    old, new = (PATH % "1d" + PRIVACY % (letter * 64) for letter in "ab")
    start(old)
    for other in (new, PATH % "1d"):
        with pytest.raises(SidecarError, match="accept_key_change"):
            start(other)
    assert start(new + "accept_key_change = true\n").number == 2
    with pytest.raises(SidecarError, match="other privacy settings"):
        start(old)
