"""Rebuilds a ledger into a folder."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from sidecar.errors import SidecarError
from sidecar.join.batch import Progress
from sidecar.ledger import Ledger
from sidecar.operate import text
from sidecar.operate.rebuild.from_journal import JournalReader
from sidecar.operate.rebuild.from_labels import LabelReader, Survey
from sidecar.operate.rebuild.from_quarantine import QuarantineReader
from sidecar.operate.rebuild.from_state import take_state
from sidecar.operate.rebuild.inventory import Found, Inventory
from sidecar.operate.rebuild.reconciling import reconcile
from sidecar.operate.rebuild.rejoin import Rejoin
from sidecar.operate.rebuild.remapping import Remapping
from sidecar.operate.rebuild.source import Cut, Source
from sidecar.rules import ticks
from sidecar.rules.ledger import QUARANTINE
from sidecar.runtime.replay.destination import check_destination, publish, scratch_in
from sidecar.runtime.replay.summary import Summary
from sidecar.settings import Settings
from sidecar.terminal import counted


@dataclass
class Request:
    settings: Settings
    source: Source
    remapping: Remapping = field(default_factory=Remapping)
    trust_silence: bool = False


@dataclass
class Rebuilt:
    summary: Summary
    progress: Progress
    """It goes with the state that is left in the scratch folder."""


def rebuild(request: Request, out: Path) -> Summary:
    """A ledger already in `out` is replaced, and only once the new one is whole."""
    check_apart(request, out)
    cut = request.source.cut()
    with scratch_in(out) as scratch:
        summary = build(request, cut, scratch, out).summary
        publish(scratch, out)
    return summary


def check_apart(request: Request, out: Path) -> None:
    if (old := request.source.folder) and out.resolve().is_relative_to(old.resolve()):
        raise SidecarError(f"{out} is within the old ledger, which a rebuild never changes: choose another --out")
    check_destination(out, [file for file, _ in request.remapping.files])


def build(request: Request, cut: Cut, scratch: Path, out: Path | str) -> Rebuilt:
    """Write the new ledger and its state in `scratch`. The summary says that they are in `out`."""
    request.source.require_no_load_after(cut.clock)
    try:
        with closing(Inventory(request.settings, scratch)) as inventory:
            take_state(inventory, request.source.state(scratch), cut, request.source.settings.kafka.prefix)
            with request.source.ledger() as ledger:
                survey = _take_ledger(inventory, ledger, cut, request.remapping)
                expired = ledger.truncation.lost_until if ledger.truncation else {}
            request.source.require_no_load_after(cut.clock)
            if QUARANTINE in expired and survey.changed:
                raise SidecarError(
                    "Kafka has deleted the start of the quarantine topic, and under new rules its outcomes may belong "
                    "to labels: rebuild from an archive that has it, or keep the rules as they are"
                )
            if not request.trust_silence:
                _refuse_untold_silence(inventory, survey)
            with Rejoin(inventory, cut, scratch) as run:
                steps, total = inventory.in_order(), inventory.count()
                run.metrics.add(request.remapping.counts.tally)
                run.feed(tqdm(steps, "Joining", total, leave=False, unit=" records", disable=None))
                run.finish(cut.clock, [])
    except sqlite3.OperationalError as error:
        raise SidecarError(f"cannot work in {scratch.parent}: {error}") from None
    remarks = [*request.remapping.counts.lines(), *request.remapping.remarks, *_unkept_attributes(request, survey)]
    remarks += [
        f"Warning: Kafka has deleted the start of the old {stream} topic, so the new ledger too refuses that time."
        for stream in expired
    ]
    remarks += [f"Warning: {lack.value} ({counted(count, 'entry', 'entries')})." for lack, count in run.doubts.items()]
    return Rebuilt(Summary(out, cut.clock, run.metrics.counts, run.engine.levels, 0, remarks), run.progress)


def _take_ledger(inventory: Inventory, ledger: Ledger, cut: Cut, remapping: Remapping) -> Survey:
    remapped = remapping.read(inventory, cut)
    labels = LabelReader(inventory, cut, remapped)
    labels.take(ledger)
    survey = labels.survey
    inventory.unchanged = {path for path, _ in survey.first_decisions} - survey.changed - remapped
    journal = JournalReader(inventory, cut)
    journal.take(ledger)
    QuarantineReader(inventory, cut, remapping).take(ledger)
    if remapping:
        remapping.replace_old_records(inventory, cut)
    reconcile(inventory)
    journal.doubt_cases_with_an_erased_decision()
    # A later record is either not in the ledger as of its clock, or will be read by the new ledger's workers.
    later = f"found < {Found.NOWHERE} AND NOT (found = {Found.QUARANTINE} AND ?) AND time > ?"
    inventory.sql(f"DELETE FROM steps WHERE {later}", bool(cut.inputs), ticks.micros(cut.latest))
    return survey


def _refuse_untold_silence(inventory: Inventory, survey: Survey) -> None:
    """A heartbeat names no target. So a source's reports for one target would cover a new one for all of the past."""
    for path in inventory.rules.paths.values():
        firsts = [time for (name, _), time in survey.first_decisions.items() if name == path.name]
        for name, target in path.targets.items() if firsts else ():
            for source in target.silent:
                others = survey.readers[path.name, source] | {
                    n for n, one in path.targets.items() if source in one.sources
                }
                first_outcome = inventory.first_outcomes.get((path.name, name, source))
                starts = [survey.first_decisions.get((path.name, name))]
                starts.append(first_outcome and first_outcome - path.window_versions[-1][name])
                if others - {name} and all(start is None or start > min(firsts) for start in starts):
                    since = f" before {text.moment(first_outcome)}" if first_outcome else ""
                    raise SidecarError(
                        f"the ledger has no outcome of {path.name} / {name} from {source}{since}, so the silence of "
                        "that source would give a value to every earlier decision. Read the missing outcomes with "
                        "--input or --reread, or give this target a source of its own. If none are missing, give "
                        "--trust-silence"
                    )


def _unkept_attributes(request: Request, survey: Survey) -> list[str]:
    return [
        f"Warning: no old label of {name} has the attribute {attribute}. Only records that are read again can have it."
        for name, path in request.settings.paths.items()
        if name in survey.changed
        for attribute in path.attributes
        if (name, attribute) not in survey.attributes
    ]
