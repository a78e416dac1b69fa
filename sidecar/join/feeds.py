"""A partition's copy of each source's feed. It wakes the decisions that depend on a feed when that changes."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from sidecar.join.state import State
from sidecar.join.store import index_entry, key_in_entry
from sidecar.rules import feeds, renewals, ticks
from sidecar.rules.context import Context
from sidecar.rules.coverage import Run, Span, add_run, difference, to_vouch_for
from sidecar.rules.entities import DeclarationState, FeedState, declaration_key, feed_key, names_in, source_queue
from sidecar.rules.identity import Result, count
from sidecar.rules.messages import Arrival, CoverageDeclaration, SourceProgress
from sidecar.rules.records import Heartbeat, Outage, digest, is_operators_vouch
from sidecar.rules.rulebook import PathRules

_REMEMBERED_HEARTBEATS = 64


class _Covered(NamedTuple):
    """A cached result of `Coverage.covered`."""

    spans: list[Span]
    up_to: int
    """The spans are valid up to this time. Reports since then have only added coverage after it."""


class Feeds:
    def __init__(self, state: State, context: Context) -> None:
        self._state, self._context = state, context
        self._noted: dict[tuple[str, str, int, bool], SourceProgress] = {}
        self._declared: list[CoverageDeclaration] = []
        self._urgent = False
        """Whether a label may wait for what has been noted: a declaration, or a report of a silent source."""
        self._pauses: dict[tuple[str, str], int] = {}
        self._covered: dict[bytes, dict[int, _Covered]] = {}
        """The cached coverage, by the feed's key and then by `max_pause`."""

    def heard(self, path: str, source: str) -> datetime | None:
        feed = self._current(feed_key(path, source))
        return feed.heard if feed else None

    def hole(self, path: str, source: str, pause: int, window: Span) -> Span | None:
        feed = self._current(key := feed_key(path, source)) or FeedState()
        outages = feed.coverage.outages + feed.coverage.losses
        return to_vouch_for(self._spans(key, feed, pause, window.end), outages, window)

    def has_losses(self, path: str, source: str) -> bool:
        feed = self._current(feed_key(path, source))
        return bool(feed and feed.coverage.losses)

    def loss(self, path: str, source: str, window: Span) -> Span | None:
        feed = self._current(feed_key(path, source))
        return feed.coverage.lost_within(window) if feed and feed.coverage.losses else None

    def unrenewed(self, path: str, source: str, loaded: int, window: Span) -> Span | None:
        feed = self._current(feed_key(path, source)) or FeedState()
        return renewals.lacking(self._context.rules.paths[path], feed.renewals, feed.first_tick, loaded, window)

    def overdue(self, path: str, source: str) -> int:
        feed = self._current(feed_key(path, source))
        first = feed.pending_reports[0] if feed and feed.pending_reports else None
        return first.tick if first and (first.first_tick or first.tick) <= self._context.tick else 0

    def last_reports(self) -> dict[tuple[str, str], datetime]:
        """How far each declared source has reported, in what this partition has read."""
        keys = {(p.name, s): feed_key(p.name, s) for p in self._context.rules.paths.values() for s in p.sources}
        self._state.prefetch(keys.values())
        found = {name: self._state.read(key) for name, key in keys.items()}
        return {name: feed.latest for name, feed in found.items() if feed and feed.latest}

    def uncovered(self) -> dict[tuple[str, str], float]:
        """For each silent source, the seconds that it does not cover within the windows of immature labels."""
        paths = self._context.rules.paths.values()
        return {
            (path.name, source): self._uncovered_us(path, source) / 1e6 for path in paths for source in path.sources
        }

    def _uncovered_us(self, path: PathRules, source: str) -> int:
        decided, clock, most = self._context.decided.get(path.name), self._context.tick // 2, 0
        for name, window, pause in feeds.silent_windows(path, source):
            feed = self._state.read(key := feed_key(path.name, source)) or FeedState()
            heard = ticks.micros(feed.heard) if feed.heard else -ticks.NEVER
            mature_until = min(heard, clock - path.targets[name].grace // ticks.MICROSECOND)
            if decided and mature_until < decided.end + window:
                # The last max_pause is no hole yet, since the source's next report will cover it.
                end = min(max(heard, clock - pause), decided.end + window)
                holes = difference(
                    [Span(max(decided.start, mature_until - window), end)], self._spans(key, feed, pause, heard)
                )
                most = max(most, sum(hole.end - hole.start + 1 for hole in holes))
        return most

    def receive(self, path: PathRules, arrival: Arrival, record: Heartbeat | Outage, tick: int) -> None:
        if not arrival.covers:
            return feeds.note_in_journal(self._context, arrival, record)
        source, seen = path.source_name(record.source), digest(record)
        if type(record) is Outage and record.topic:
            feed = self._current(feed_key(path.name, source)) or FeedState()
            record.since = feeds.start_of_loss(path, source, feed, record.since)
        if source not in path.sources:
            is_new = True
        elif record.since is None:
            feed = self._state.change(feed_key(path.name, source), FeedState)
            if is_new := seen not in feed.heartbeats:
                feed.heartbeats = [*feed.heartbeats[1 - _REMEMBERED_HEARTBEATS :], seen]
        else:
            is_new = self._declare(path, source, arrival, record, record.since, seen, tick)
        if is_new:
            feeds.note_in_journal(self._context, arrival, record)
            if type(record) is Heartbeat:
                self.note_report(path, source, min(record.event_time, arrival.recorded), tick)
        count(self._context, record, Result.ACCEPTED if is_new else Result.DUPLICATE)

    def _declare(
        self,
        path: PathRules,
        source: str,
        arrival: Arrival,
        record: Heartbeat | Outage,
        since: datetime,
        seen: int,
        tick: int,
    ) -> bool:
        """Note a vouch or outage, and return whether it is new. Of several copies, the first recorded counts."""
        known = self._state.change(key := declaration_key(path.name, seen), DeclarationState)
        is_new, is_outage = known.tick == ticks.NEVER, type(record) is Outage
        if tick < known.tick:
            known.tick = tick
            known.wake = 0 if path.late_after is None else tick + ticks.span(path.late_after)
            self._state.changed(key, known)
            # Kafka truncates its timestamps to the millisecond, so a vouch may end just after its recorded time.
            # Allowing for clock_skew keeps tiny holes from opening between consecutive vouches.
            is_timely = record.event_time <= arrival.recorded + path.clock_skew
            until = record.event_time if is_outage or is_timely else arrival.recorded
            if since <= until:
                span = Span(ticks.micros(since), ticks.micros(until))
                by_operator = record.topic if type(record) is Outage else is_operators_vouch(record.event_id)
                recorded = ticks.reached(arrival.recorded) if arrival.loaded else 0
                self._declared.append(
                    CoverageDeclaration(tick, path.name, source, span, is_outage, seen, bool(by_operator), recorded)
                )
                self._urgent = True
            if not (is_new or is_outage):
                self.note_report(path, source, min(until, arrival.recorded), tick)
        return is_new

    def note_report(self, path: PathRules, source: str, up_to: datetime, tick: int) -> None:
        """Note that an outcome or heartbeat shows its source to have been alive at `up_to`."""
        if (source := path.source_name(source)) not in path.sources:
            return
        is_loaded = self._context.loading is not None
        second, time_us = (path.name, source, tick // ticks.PER_SECOND, is_loaded), ticks.micros(up_to)
        if (progress := self._noted.get(second)) is None:
            progress = self._noted[second] = SourceProgress(tick, path.name, source, up_to, tick, [], is_loaded)
            self._urgent = self._urgent or path.reads_silence(source)
        elif tick > progress.tick:
            progress.tick = tick
        elif tick < (progress.first_tick or tick):
            progress.first_tick = tick
        # A busy source's reports mostly fall within the run of those that are already noted for that second.
        if not (progress.runs and progress.runs[-1].start <= time_us <= progress.runs[-1].end):
            progress.up_to = max(progress.up_to, up_to)
            add_run(progress.runs, Run(time_us, time_us), self._pause(path, source))

    def take_updates(self, urgent_only: bool) -> list[SourceProgress | CoverageDeclaration]:
        """Remove and return the reports and declarations noted so far, to be sent to every partition.

        With `urgent_only`, return nothing unless a label may be waiting for one of them.
        """
        if urgent_only and not self._urgent:
            return []
        updates: list[SourceProgress | CoverageDeclaration] = [*self._noted.values(), *self._declared]
        self._noted, self._declared, self._urgent = {}, [], False
        return updates

    def enqueue(self, path: PathRules, message: SourceProgress | CoverageDeclaration) -> None:
        """Add a report or declaration to its feed, where it is pending until the clock reaches it."""
        source = path.source_name(message.source)
        feed = self._state.change(key := feed_key(path.name, source), FeedState)
        if type(message) is SourceProgress:
            feeds.enqueue_reports(feed, message, self._pause(path, source))
        else:
            feeds.enqueue_declaration(feed, message)
        feeds.note_renewal(path, source, feed, message)
        if (tick := feeds.next_tick(feed)) < (feed.wake or ticks.NEVER):
            feed.wake = tick
            self._state.changed(key, feed)

    def adopt(self, paths: list[PathRules]) -> None:
        """Apply the changed rules of these paths to their feeds, merging those of renamed sources."""
        self._pauses, self._covered = {}, {}
        for path in paths:
            for source in path.sources:
                feed = self._state.change(key := feed_key(path.name, source), FeedState)
                feeds.adopt(feed, pause := self._pause(path, source))
                for earlier in [feed_key(path.name, old) for old, new in path.renamed.items() if new == source]:
                    if self._state.read(earlier):
                        feeds.merge_renamed(feed, self._state.change(earlier, FeedState), pause)
                        self._state.delete(earlier)
                feed.wake = self._context.tick + 1
                self._state.changed(key, feed)

    def wake(self, key: bytes, wake_decision: Callable[[bytes], None], limit: int) -> int:
        """Wake up to `limit` of the decisions that wait for the source, or whose coverage has changed."""
        self._current(key)
        feed, woken = self._state.change(key, FeedState), 0
        path, source = names_in(key)
        for name, target in self._context.rules.paths[path].targets.items():
            if feed.heard and source in target.silent:
                queue, heard = source_queue(path, name, source), ticks.micros(feed.heard)
                while woken < limit and (waiter := self._state.pop(queue, heard)):
                    _, waiting_key = waiter
                    wake_decision(waiting_key)
                    woken += 1
        while feed.revisits and woken < limit:
            revisit, wanted = feed.revisits[0], limit - woken
            after = revisit.cursor or index_entry(revisit.queue, revisit.start, b"")
            entries = self._state.scan(after, index_entry(revisit.queue, revisit.end + 1, b""), wanted)
            keys = [key_in_entry(revisit.queue, entry) for entry in entries]
            self._state.prefetch(keys)
            for one in keys:
                wake_decision(one)
            woken += len(keys)
            if len(entries) < wanted:
                del feed.revisits[0]
            else:
                revisit.cursor = entries[-1]
        # If decisions are left to wake, the feed stays due at this tick, which keeps the clock from moving on.
        wake = self._context.tick if woken == limit else feeds.next_tick(feed)
        feed.wake = 0 if wake == ticks.NEVER else wake
        self._state.changed(key, feed)
        return woken

    def _current(self, key: bytes) -> FeedState | None:
        """The feed with everything applied that the clock has reached, even if its own deadline is yet to fire."""
        feed: FeedState | None = self._state.read(key)
        if feed and feeds.next_tick(feed) <= self._context.tick:
            name, source = names_in(key)
            path, feed = self._context.rules.paths[name], self._state.change(key, FeedState)
            if feeds.apply_pending(path, source, feed, self._context.tick, self._pause(path, source)):
                self._covered.pop(key, None)
            feeds.apply_renewals(path, source, feed, self._context.tick, has_loads=bool(self._context.loads))
        return feed

    def _spans(self, key: bytes, feed: FeedState, pause: int, up_to: int) -> list[Span]:
        known = self._covered.setdefault(key, {})
        if pause not in known or known[pause].up_to < up_to:
            heard = ticks.micros(feed.heard) if feed.heard else -ticks.NEVER
            known[pause] = _Covered(feed.coverage.covered(pause), heard)
        return known[pause].spans

    def _pause(self, path: PathRules, source: str) -> int:
        if (name := (path.name, source)) not in self._pauses:
            self._pauses[name] = feeds.shortest_pause(path, source)
        return self._pauses[name]
