"""The `detail` of a gap's quarantine entry: sentences that name the exact setting or command that closes the gap."""

import json
import re
import shlex
from datetime import datetime

from msgspec import Struct

from sidecar.rules import ticks
from sidecar.rules.coverage import Span
from sidecar.rules.ledger import to_json
from sidecar.rules.rulebook import Target
from sidecar.rules.values import what_fits

_IDS_SHOWN = 5


class Advice(Struct, frozen=True, gc=False):
    detail: str
    target: str | None = None
    source: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def feed_outage(path: str, target: str, source: str, span: Span) -> Advice:
    since, until = ticks.from_micros(span.start), ticks.from_micros(span.end)
    return Advice(
        f"The source {source} is not known to have reported throughout the window, so its silence is no evidence. "
        f"Send what it missed, then run: {vouch_command(path, source, since, until)}. "
        f"If such pauses are normal, raise max_pause in {_table(path, target, source)}.",
        target,
        source,
        since,
        until,
    )


def unrenewed(path: str, target: str, source: str, span: Span) -> Advice:
    since, until = ticks.from_micros(span.start), ticks.from_micros(span.end)
    return Advice(
        f"The decision was loaded as history, and nothing says that its outcomes from {source} are here too. "
        f"Load them with --complete or, if they are all in, run: {vouch_command(path, source, since, until)}.",
        target,
        source,
        since,
        until,
    )


def lost_input(path: str, target: str, source: str, span: Span) -> Advice:
    since, until = ticks.from_micros(span.start), ticks.from_micros(span.end)
    return Advice(
        f"Input that may have held outcomes of {source}, or actions, was deleted before it was read, or an input "
        f"removed outcomes without saying which. Have what is missing sent again, "
        f"then run: {vouch_command(path, source, since, until)}.",
        target,
        source,
        since,
        until,
    )


def vouch_command(path: str, source: str, since: datetime, until: datetime) -> str:
    names = f"--path {shlex.quote(path)} --source {shlex.quote(source)}"
    return f"sidecar vouch {names} --from {_time(since)} --to {_time(until)} --reason TEXT"


def unusable_record(quarantine_ids: list[str]) -> Advice:
    return Advice(
        "An outcome or action that bears on the label could not be used. If the settings were at fault, mend them and "
        f"run: sidecar quarantine redrive {_ids(quarantine_ids)}. Otherwise have the right record sent, if there is "
        f"one, and run: sidecar quarantine dismiss {_ids(quarantine_ids)} --reason TEXT."
    )


def conflict(quarantine_ids: list[str]) -> Advice:
    return Advice(
        "Two different records have the same identity. Update an outcome with a higher sequence or, if the record "
        f"that came first is right, run: sidecar quarantine dismiss {_ids(quarantine_ids)} --reason TEXT."
    )


def unknown_action(path: str, target: str, action: str) -> Advice:
    return Advice(
        f"It is unclear whether the outcome can show after the action {_text(action)}. In {_table(path, target)}, add "
        "it to censored_by if it hides the outcome, or to revealed_by if it lets it show. If it does neither, list "
        "in revealed_by the actions that do let it show.",
        target,
    )


def disputed(path: str, target: str, rules: Target, sources: list[str]) -> Advice:
    choices = '"order"' if rules.type == "category" else '"max", "min" or "order"'
    return Advice(
        f"The sources {', '.join(sources)} are of one kind and disagree. Set resolve = {choices} in "
        f"{_table(path, target)}, or send a reading of a better kind.",
        target,
    )


def ambiguous(path: str, target: str, source: str) -> Advice:
    return Advice(
        f"Outcomes of {source} have the same event_time and sequence, and different values. Correct one with corrects, "
        "or send the right one with a higher sequence. If they are separate events, set combine in "
        f"{_table(path, target, source)}.",
        target,
        source,
    )


def unknown_source(path: str, target: str, source: str) -> Advice:
    return Advice(
        f"An outcome came from the undeclared source {_text(source)}. Declare it as {_table(path, target, source)} or, "
        f"if it is an earlier name of a declared source, give that one formerly = [{_text(source)}].",
        target,
        source,
    )


def invalid(path: str, target: str, rules: Target, source: str) -> Advice:
    return Advice(
        f"The source {source} holds a value that is not {what_fits(rules.type, rules.classes)}. Change type or classes "
        f"in {_table(path, target)}, or correct the outcome.",
        target,
        source,
    )


def _table(path: str, target: str, source: str | None = None) -> str:
    """The header of the TOML table for a target or source, such as `[paths.support.targets.needed]`."""
    names = ["paths", path, "targets", target, *(["sources", source] if source else [])]
    return "[" + ".".join(name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _text(name) for name in names) + "]"


def _text(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _time(time: datetime) -> str:
    return to_json(time).decode().strip('"')


def _ids(quarantine_ids: list[str]) -> str:
    return " ".join(f"--id {one}" for one in sorted(set(quarantine_ids))[:_IDS_SHOWN])
