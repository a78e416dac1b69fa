"""Rows of a real PostgreSQL, through Debezium in Kafka Connect and a worker, to the labels."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.intake.debezium.shop import FLATTEN, TABLE, TEXT, streaming
from tests.services import wait_for

ZONE = "Asia/Tokyo"
PATHS = ("whole", "flat")


def settings_for(path, prefix):
    """The manual's settings, with a window that has passed and a zone that is never UTC."""
    text = TEXT.replace("payments", path).replace("inputs.disputes", f"inputs.{path}").replace("Europe/Lisbon", ZONE)
    text = text.replace('window = "90d"', 'window = "1h", grace = "1s"')
    if path == "flat":
        text = text.replace("[[inputs", "ids_never_change = true\n[[inputs")
    return text.replace('"shop.', f'"{prefix}-{path}.')


def test_labels_follow_the_rows_of_a_table(kafka, deploy, prefix, tmp_path):
    decided = datetime.now(UTC) - timedelta(hours=2)
    opened = (decided + timedelta(minutes=30)).astimezone(ZoneInfo(ZONE)).replace(tzinfo=None)
    setup = f"{TABLE} INSERT INTO disputes VALUES (1, 9041, 'lost', 12.50, '{opened}')"
    connectors = {f"{prefix}-whole": {}, f"{prefix}-flat": FLATTEN}
    with (
        streaming(tmp_path, kafka.bootstrap, setup, connectors) as database,
        deploy("".join(settings_for(path, prefix) for path in PATHS)) as live,
    ):
        wanted = set(live.settings.input_topics())
        wait_for(lambda: wanted <= live.admin.list_topics(timeout=30).topics.keys(), 60, "the snapshot's topics")
        live.create_inputs()
        for path in PATHS:
            for txn in (9041, 9042):
                live.send(
                    {
                        "type": "decision",
                        "path": path,
                        "decision_id": txn,
                        "event_time": decided.isoformat(),
                        "selected": "approve",
                    }
                )
        live.flush()
        worker = live.start_worker()

        def losses_become(first, second, paths=PATHS):
            expected = {
                (path, txn, "loss"): loss for path in paths for txn, loss in (("9041", first), ("9042", second))
            }
            wait_for(
                lambda: expected.items() <= {key: label["value"] for key, label in live.labels().items()}.items(),
                90,
                f"the losses to be {first} and {second}",
            )

        losses_become(12.5, None)
        database.sql(
            f"INSERT INTO disputes VALUES (2, 9042, 'lost', 7.25, '{opened}'), (3, 9042, 'lost', 1, '{opened}')"
        )
        losses_become(12.5, 8.25)
        database.sql("UPDATE disputes SET amount = 20 WHERE id = 1")
        losses_become(20, 8.25)
        database.sql("UPDATE disputes SET amount = 12.50 WHERE id = 1; UPDATE disputes SET status = 'won' WHERE id = 3")
        losses_become(12.5, 7.25)
        database.sql("DELETE FROM disputes WHERE id = 1")
        losses_become(None, 7.25)
        database.sql("UPDATE disputes SET txn = 9041 WHERE id = 2")
        losses_become(7.25, None, ["whole"])  # The flattened input was told that this never happens.

        assert list(live.records("quarantine")) == []
        assert all(label["gaps"] == [] for label in live.labels().values())
        tombstones = {"input": "whole", "result": "tombstone"}
        wait_for(lambda: worker.metric("provenance_input_messages_total", **tombstones) == 1, 30, "the count")
