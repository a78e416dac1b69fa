"""Options that several commands share."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from sidecar.parsing.times import parse_time
from sidecar.settings import Settings, load_settings


class _SettingsFile(click.ParamType):
    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Settings:
        return value if isinstance(value, Settings) else load_settings(Path(value))


class _Time(click.ParamType):
    """As in a record, except that a time with no offset is in UTC."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return value if isinstance(value, datetime) else parse_time(value, UTC, "the time")
        except ValueError as error:
            self.fail(str(error), param, ctx)


TIME = _Time()
config_option = click.option(
    "--config", "settings", type=_SettingsFile(), required=True, envvar="SIDECAR_CONFIG", help="The settings, in TOML."
)
