"""Runs `sidecar archive` on a desk's topics, and looks at what is stored."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner
from deltalake import DeltaTable

from sidecar.cli import cli
from sidecar.ledger import open_ledger
from sidecar.ledger.archive.location import Location
from sidecar.rules.ledger import STREAMS

KEPT = '[archive]\nlocation = "archive"\n'
TRIMMED = KEPT + 'trim_after = "0s"\n'


def archive(desk, *options):
    arguments = ["archive", "--config", str(desk.config), "--json", *map(str, options)]
    return json.loads(CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout)


def set_archive(desk, section):
    desk.configure(desk.config.read_text().partition("[archive]")[0] + section)


def held(desk, folder=None):
    """Each decision's records in order, which is all the order that a ledger promises."""
    with open_ledger(desk.settings, folder) as ledger:
        streams = {name: [record | {"format": 1} for record in ledger.records(name)] for name in STREAMS}
        for records in streams.values():
            records.sort(key=lambda record: record.get("decision_id") or record.get("quarantine_id") or "")
        return ledger.clock, streams


def rows(desk, table):
    """A table as another program reads it."""
    location = Location.of(desk.settings)
    delta = DeltaTable(f"{location.name}/delta/{table}", storage_options=location.options)
    return pa.table(delta.scan()).to_pylist()


def stored_text(location, table):
    """All that lies in a table's folder, with its log and the files that it no longer lists."""
    texts = []
    for name, size in location.sizes(f"delta/{table}", recursive=True).items():
        if size:
            with location.open(f"delta/{table}/{name}") as file:
                texts.append(pq.ParquetFile(file).read().to_pylist() if name.endswith(".parquet") else file.read())
    return repr(texts)
