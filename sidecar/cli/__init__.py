"""The `sidecar` command. Each module in `commands` defines one subcommand, and is imported only when used."""

import gc
import importlib
import pkgutil
import sys

import click

from sidecar.cli import commands
from sidecar.errors import SidecarError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="provenance-sidecar")
def cli() -> None:
    """Join model decisions to late outcomes, and say how each label became observable."""


def main() -> None:
    gc.set_threshold(50_000)  # Imports make many objects and no garbage, and are half the work of a short command.
    try:
        cli(prog_name="sidecar")
    except SidecarError as error:
        click.echo("sidecar: " + "".join(c if c.isprintable() else " " for c in str(error)), err=True)
        sys.exit(2)
