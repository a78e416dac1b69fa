"""What a worker's start makes of the topics that it finds."""

import time
from datetime import UTC, datetime, timedelta

from sidecar.stream.startup import prepare_topics
from tests.live import Deployment
from tests.stream.test_live import QUICK


def test_an_input_takes_the_brokers_time_from_the_first_start_on(tmp_path, kafka, prefix):
    live = Deployment(tmp_path, QUICK, kafka.bootstrap, "redis://127.0.0.1:1", prefix, partitions=1)
    long_ago = datetime.now(UTC) - timedelta(days=40)
    live.create_inputs()
    live.send(b"before", "decisions", recorded=long_ago)
    live.flush()
    prepare_topics(live.admin, live.settings)
    time.sleep(0.5)
    live.send(b"after", "decisions", recorded=long_ago)
    live.flush()
    before, after = (message.timestamp()[1] / 1000 for message in live.messages("decisions"))
    assert round(before - long_ago.timestamp()) == 0
    assert after > time.time() - 3600
