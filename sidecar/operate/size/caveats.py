"""Says where the sample cannot stand for the load, and which way that bends the figures."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sidecar.operate.size.plan import Caveat
from sidecar.operate.size.sample import Sample
from sidecar.operate.size.stores import PathState
from sidecar.operate.size.workers import MOST_PARTITIONS, Workers
from sidecar.settings import Settings
from sidecar.terminal import counted

_ENOUGH_DECISIONS = 1000
_ENOUGH_OF_A_WINDOW = 0.8
_USUAL_TROUBLE = 0.05
"""Past this share of refused or orphaned records, the sample probably does not fit the settings or is cut badly."""


def of_path(settings: Settings, sample: Sample, name: str, decisions: int, state: PathState) -> Iterator[Caveat]:
    if not decisions:
        yield Caveat("no_decisions", f"The sample has no decision of {name}, so nothing is planned for that path.")
        return
    if decisions < _ENOUGH_DECISIONS:
        how = "rough" if state.has_dictionaries else "too high, since compression has too little to learn from"
        yield Caveat(
            "small_sample",
            f"The sample has only {counted(decisions, 'decision')} of {name}, so its figures are {how}. "
            f"Give {_ENOUGH_DECISIONS:,} or more.",
        )
    low = "the figures are too low by whatever outcomes would still come"
    for target, rules in settings.paths[name].targets.items():
        if not sample.outcomes[name, target]:
            yield Caveat("no_outcomes", f"The sample has no outcome for {name} / {target}, so {low}.")
        elif (covered := sample.share_covered(name, rules.window)) < _ENOUGH_OF_A_WINDOW:
            yield Caveat(
                "ends_early",
                f"The sample ends when {covered:.0%} of the average window of {name} / {target} has passed, so {low}. "
                "Take older decisions, with all that came for them later.",
            )


def of_records(sample: Sample, counts: Counter[tuple[str, ...]]) -> Iterator[Caveat]:
    for line in (one.removeprefix("Warning: ") for one in sample.unread):
        yield Caveat("left_out", line[:1].upper() + line[1:])
    refused = refusals(counts)
    orphaned = sum(count for key, count in counts.items() if key[0] == "outcomes" and key[-1] == "orphaned")
    if refused > _USUAL_TROUBLE * sample.records:
        yield Caveat(
            "refused",
            f"{refused:,} of the sample's records are refused, and the plan takes that for normal. "
            "`sidecar check` says why they are.",
        )
    if orphaned > _USUAL_TROUBLE * sample.records:
        yield Caveat(
            "orphans",
            f"{orphaned:,.0f} of the sample's outcomes belong to no decision in it, and the plan takes that for "
            "normal. Choose the sample by case, not by time.",
        )


def refusals(counts: Mapping[tuple[str, ...], float]) -> int:
    return round(sum(count for key, count in counts.items() if key[0] == "records" and key[-1] == "quarantined"))


def of_settings(settings: Settings, compute: Workers) -> Iterator[Caveat]:
    if compute.workers > MOST_PARTITIONS:
        yield Caveat(
            "too_many_workers",
            f"A ledger has at most {MOST_PARTITIONS} partitions, and as many workers. Split the load among ledgers.",
        )
    elif compute.partitions > settings.kafka.partitions:
        yield Caveat(
            "partitions",
            f"kafka.partitions is {settings.kafka.partitions}. Set it to {compute.partitions} before the first start, "
            "since changing it later takes a rebuild.",
        )
    if settings.registry.url and settings.registry.output == "avro":
        yield Caveat("avro", "The ledger's topics are measured as JSON, although these settings write Avro.")
