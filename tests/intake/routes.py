"""Sends the same flat message by each route: as a table's row, a line of JSON, a Kafka message and a POST."""

import csv
import io
import json

import pytest

from sidecar.runtime.http.routes import MappedRoute
from tests.intake.reading import read, read_saved

TYPED = ("jsonl", "kafka", "http")
typed_routes = pytest.mark.parametrize("send", TYPED, indirect=True)


@pytest.fixture(params=["csv", *TYPED])
def send(request, tmp_path):
    """A function from the settings of the input `mine`, and a message, to the items that it gives."""

    def by_route(settings, message):
        message = {"id": "d1"} | message
        if request.param == "csv":
            table = io.StringIO()
            csv.writer(table).writerows([["line", *message], [1, *message.values()]])
            return read_saved(settings, tmp_path / "a.csv", table.getvalue(), "mine")
        if request.param == "jsonl":
            return read_saved(settings, tmp_path / "a.jsonl", json.dumps(message), "mine")
        if request.param == "kafka":
            return read(settings, message, ["mine"], key=b"k", headers={"x-sender": b"test"})
        return MappedRoute(settings, "/mine", ["mine"]).read(json.dumps(message).encode(), [])

    return by_route
