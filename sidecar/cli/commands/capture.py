import asyncio

import click

from sidecar.cli.logs import start_logging
from sidecar.cli.options import config_option
from sidecar.settings import Settings


@click.command("capture")
@config_option
def command(settings: Settings) -> None:
    """Take records over HTTP and pass them to Kafka. It needs no Redis, and joins nothing."""
    from sidecar.runtime.http.capture import capture

    start_logging()
    asyncio.run(capture(settings))
