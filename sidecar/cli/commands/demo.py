import signal
from pathlib import Path
from threading import Event

import click

from sidecar.settings import load_settings


@click.command("demo")
@click.option(
    "--out",
    default="sidecar-demo",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to leave the settings, events, ledger and report.",
)
@click.option("--settings", "print_settings", is_flag=True, help="Print settings for --live, and exit.")
@click.option("--live", is_flag=True, help="Produce the desk's traffic to Kafka until stopped.")
@click.option("--config", type=click.Path(path_type=Path), envvar="SIDECAR_CONFIG", help="With --live: the settings.")
@click.option("--drop-policy-version", is_flag=True, help="With --live: break the producer, to see the page fire.")
@click.option("--biased", is_flag=True, help="With --live: bend the routine labels, to see the gate block.")
def command(
    out: Path, print_settings: bool, live: bool, config: Path | None, drop_policy_version: bool, biased: bool
) -> None:
    """Run a simulated support desk through the pipeline."""
    if print_settings:
        from sidecar.demo.settings import LIVE

        click.echo(LIVE, nl=False)
    elif live:
        if config is None:
            raise click.UsageError("--live needs --config: `sidecar demo --settings` prints one to start from")
        _produce(config, drop_policy_version, biased)
    elif drop_policy_version or biased or click.get_current_context().get_parameter_source("config") is _TYPED:
        raise click.UsageError("--config, --drop-policy-version and --biased go with --live")
    else:
        from sidecar.demo.tour import tour

        for paragraph in tour(out):
            click.echo("\n".join(paragraph))


_TYPED = click.core.ParameterSource.COMMANDLINE


def _produce(config: Path, drop_policy_version: bool, biased: bool) -> None:
    from sidecar.demo.live import TICKETS_A_SECOND, produce

    settings, stop = load_settings(config), Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    click.echo(f"Producing about {TICKETS_A_SECOND} tickets a second to {settings.kafka.topic('*')}, until stopped.")
    count = produce(settings, stop, names_version=not drop_policy_version, biased=biased)
    click.echo(f"Produced {count:,} records.")
