import logging
import os
import sys

import click

from sidecar.cli.logs import start_logging
from sidecar.cli.options import config_option
from sidecar.errors import SidecarError
from sidecar.settings import Settings

_INTERNAL_ERROR = 70


@click.command("run")
@config_option
def command(settings: Settings) -> None:
    """Run the live processor: on Kafka and Redis, or with no Kafka configured, embedded in a folder."""
    from sidecar.operate.lookup.finder import StateFinder

    if settings.kafka.bootstrap:
        from sidecar.runtime.live.worker import run
    else:
        from sidecar.runtime.embedded.run import run

    start_logging()
    status = 0
    try:
        run(settings, StateFinder(settings))
    except SidecarError as error:
        click.echo(f"sidecar: {error}", err=True)
        status = 2
    except Exception:
        logging.getLogger("sidecar").exception("stopped by an error that is not bad input")
        status = _INTERNAL_ERROR
    sys.stderr.flush()
    os._exit(status)  # All is committed or will be redone, and a client's thread may still be waiting for a broker.
