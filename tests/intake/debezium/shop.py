"""The manual's table, connector and settings, and a real PostgreSQL and Debezium that use them."""

import json
from contextlib import contextmanager

from tests.manual import blocks
from tests.services import wait_for
from tests.services.connect import Connect
from tests.services.postgres import Postgres

PAGE = "docs/how-to/integrations/debezium.md"
TABLE, TEXT = blocks(PAGE, "sql")[0], blocks(PAGE, "toml")[0]
CONNECTOR, FLATTEN = map(json.loads, blocks(PAGE, "json"))


@contextmanager
def streaming(folder, bootstrap, setup, connectors):
    """Run `setup` in a new database, and yield that once every connector has taken its snapshot.

    `connectors` gives what each adds to the manual's configuration, by its topic prefix.
    """
    with Postgres(folder / "postgres") as database:
        database.sql(f"{setup}; CREATE PUBLICATION dbz_publication FOR ALL TABLES")
        common = {"database.hostname": "127.0.0.1", "database.port": str(database.port), "poll.interval.ms": "50"}
        common |= dict.fromkeys(["database.user", "database.password", "database.dbname"], "postgres")
        common |= {"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"}
        configs = {
            name: CONNECTOR | common | {"topic.prefix": name, "slot.name": f"slot_{number}"} | more
            for number, (name, more) in enumerate(connectors.items())
        }
        with Connect(folder / "connect", bootstrap, configs):
            senders = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
            wait_for(lambda: int(database.sql(senders)) == len(configs), 120, "Debezium to stream")
            yield database
