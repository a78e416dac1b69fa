"""Rebuilds a ledger under a new prefix on Kafka, where workers carry on from it.

It is first rebuilt in a working folder. The meta topic then notes that folder's id, which keeps workers away while its
streams and state are copied. After a crash the copy goes on from the same folder, since a second rebuild would differ.
"""

import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.intake.privacy import Privacy
from sidecar.join.batch import Progress
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.startup import prepare_topics
from sidecar.kafka.topics import connect
from sidecar.ledger.folder.manifest import read_manifest
from sidecar.operate.rebuild.copying import copy_ledger
from sidecar.operate.rebuild.run import Request, build, check_apart
from sidecar.operate.rebuild.source import Cut, Source
from sidecar.rules import ticks
from sidecar.runtime.embedded.storage import peek_checkpoint
from sidecar.runtime.live.checkpoint import InputPosition
from sidecar.runtime.live.meta import Meta
from sidecar.runtime.replay.destination import locked, scratch_in
from sidecar.settings import Settings

_PLAN = "plan.json"
_BUILT = "built"


class _Plan(Struct):
    """What goes with the rebuilt files. It is written once they are whole."""

    id: str
    rules: str
    follows: tuple[str, ...]
    progress: Progress
    inputs: list[InputPosition]
    summary: str


def rebuild_live(request: Request, work: Path, wait_s: float) -> str:
    """`request.settings` have the new prefix. Return the summary."""
    settings, kafka, built = request.settings, request.settings.kafka, work / _BUILT
    admin = connect(kafka)
    check_apart(request, work)
    prepare_topics(admin, settings)
    with TopicReader(kafka, admin) as reader:
        meta = Meta(kafka, reader)
        meta.refresh()
        if meta.versions and meta.versions[-1].rebuild_id is None:
            raise SidecarError(f"the prefix {kafka.prefix} already has a ledger: choose a new one")
        with scratch_in(work) as scratch:
            if meta.versions:
                plan = _plan_to_resume(settings, built, meta.versions[-1].rebuild_id)
            else:
                plan = _build(request, scratch, built, wait_s)
            meta.propose(settings, plan.follows, plan.id)
            if meta.versions[0].rebuild_id != plan.id:
                raise SidecarError(f"a worker has started a ledger under {kafka.prefix} meanwhile: choose a new prefix")
            copy_ledger(settings, meta.versions[0].partitioning, reader, built, scratch, plan.progress, plan.inputs)
            meta.end_rebuild()
            shutil.rmtree(built)
    if not any(work.iterdir()):
        work.rmdir()
    return plan.summary


def _build(request: Request, scratch: Path, built: Path, wait_s: float) -> _Plan:
    source, settings = request.source, request.settings
    if built.exists():
        if not (built / _PLAN).exists():
            raise SidecarError(f"{built} exists and is not a rebuild's: move it, or choose another --out")
        shutil.rmtree(built)
    with ExitStack() as stack:
        cut, follows, pseudonyms = _cut_of(source, stack, wait_s)
        if pseudonyms not in ("", Privacy(settings).case_fingerprint) and not settings.privacy.accept_key_change:
            raise SidecarError(
                "the old ledger's case ids are stored under other privacy settings, so outcomes would miss their "
                "cases: keep those, or set privacy.accept_key_change = true"
            )
        (draft := scratch / _BUILT).mkdir()
        rebuilt = build(request, cut, draft, f"the topics {settings.kafka.topic('*')}")
    inputs = [
        InputPosition(*tp, one.offset, ticks.reached(one.read_up_to or cut.clock), one.topic_id)
        for tp, one in cut.inputs.items()
    ]
    plan = _Plan(
        uuid.uuid4().hex, settings.rulebook().digest, follows, rebuilt.progress, inputs, rebuilt.summary.text()
    )
    (draft / _PLAN).write_bytes(msgspec.json.encode(plan))
    draft.rename(built)
    return plan


def _cut_of(source: Source, stack: ExitStack, wait_s: float) -> tuple[Cut, tuple[str, ...], str]:
    """Also return the prefixes whose native topics carry on, and the fingerprint of the old case pseudonyms."""
    if source.folder is None:
        version = source.version()
        return source.live_cut(wait_s), (*version.follows, source.settings.kafka.prefix), version.case_pseudonyms
    if not source.has_state:
        raise SidecarError(
            f"{source.folder} is a replay or an archive, which does not say where its inputs were read up to: "
            "rebuild from the topics or an embedded sidecar's folder, or use `sidecar load` on the files"
        )
    running = f"an embedded sidecar is running in {source.folder}, and what it takes from now on would be lost: stop it"
    stack.enter_context(locked(source.folder, running))
    checkpoint = peek_checkpoint(source.folder)
    if checkpoint.sizes != read_manifest(source.folder).sizes:
        raise SidecarError(f"the sidecar in {source.folder} did not stop cleanly: start it, and stop it again")
    cut = source.cut()
    cut.latest = max(cut.clock, ticks.time_of(checkpoint.progress.tick + 1))  # It may have stopped within a step.
    return cut, (), checkpoint.case_fingerprint


def _plan_to_resume(settings: Settings, built: Path, rebuild_id: str | None) -> _Plan:
    file, prefix = built / _PLAN, settings.kafka.prefix
    plan = msgspec.json.decode(file.read_bytes(), type=_Plan) if file.exists() else None
    if plan is None or plan.id != rebuild_id:
        raise SidecarError(
            f"a rebuild into {prefix} was interrupted, and {built.parent} is not its working folder: "
            "give that folder as --out, or choose a new prefix"
        )
    if plan.rules != settings.rulebook().digest:
        raise SidecarError(f"the rebuild into {prefix} began under other settings: give those, or choose a new prefix")
    return plan
