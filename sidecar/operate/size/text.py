"""The plan, for a terminal."""

import textwrap
from collections.abc import Sequence

from sidecar.operate.size.plan import Plan
from sidecar.terminal import WIDTH, counted, escaped

_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


def describe(plan: Plan) -> str:
    compute, horizon = plan.compute, f"* It grows for ever, and is shown after {counted(plan.days, 'day')}."
    paths = [
        (one.path, f"{one.decisions_per_s:,g}", f"{one.open_decisions:,}", *_sizes(one.redis_bytes, one.kvrocks_bytes))
        for one in plan.paths
    ]
    topics = [
        (one.topic, f"{one.messages_per_decision:.2f}", *_sizes(one.bytes_per_day, one.retained_bytes))
        for one in plan.topics
    ]
    topics.append(("all", "", *_sizes(plan.kafka_bytes_per_day, plan.kafka_retained_bytes)))
    paths_grow, topics_grow = [one.grows for one in plan.paths], [one.grows for one in plan.topics]
    redis, disk, ram = _sizes(plan.redis_ram_bytes, plan.kvrocks_disk_bytes, plan.kvrocks_ram_bytes)
    lines = [
        f"{plan.rate:,.10g} decisions a second, measured on {counted(plan.sample_decisions, 'decision')} in "
        f"{counted(plan.sample_records, 'record')}.",
        "",
        *_table(("path", "a second", "open decisions", "in Redis", "in Kvrocks"), paths, paths_grow),
        "",
        *_table(("topic", "messages a decision", "a day", "retained"), topics, [*topics_grow, any(topics_grow)]),
        *([horizon] if any(paths_grow + topics_grow) else []),
        "",
        f"Redis       {redis} of RAM, or",
        f"Kvrocks     {disk} of disk, with room to compact, and {ram} of RAM",
        f"Kafka       {_sizes(plan.kafka_retained_bytes)[0]} of disk for each replica",
        f"Workers     {compute.workers:,}, each with a core like this machine's, for {compute.records_per_s:,.10g} "
        "records a second",
        f"Partitions  {compute.partitions}",
    ]
    for caveat in plan.caveats:
        lines += ["", *textwrap.wrap(f"Warning: {escaped(caveat.text)}", WIDTH)]
    return "\n".join(lines)


def _sizes(*sizes: float) -> list[str]:
    """Two significant digits, since a plan is no more exact than that."""
    texts = []
    for size in sizes:
        rounded = float(f"{size:.2g}")
        power = min(len(_UNITS) - 1, (len(f"{rounded:.0f}") - 1) // 3)
        texts.append(f"{rounded / 1000**power:,.10g} {_UNITS[power]}")
    return texts


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]], starred: Sequence[bool]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(headers, *rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + (" *" if star else "")
        for row, star in zip([headers, *rows], [False, *starred], strict=True)
    ]
