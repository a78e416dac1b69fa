"""The rules that turn records and a clock into labels. Nothing here does I/O or reads a wall clock.

There is one label for each decision and target. Its observation state is the first of these that applies:

    immature      its window and grace have not passed, a required part is still awaited,
                  or a source whose silence has a value has not reported up to the window's end
    unknown       it has a gap, such as a missing part or a source that was down
    adjudicated   an adjudicated source gives a reading
    independent   an independent source gives a reading
    censored      the action that was taken hides the outcome
    exposed       a source that could see the model's output gives a reading
    proxy         a proxy source gives a reading
    unobserved    no source gives a reading

Only the four states that come from a reading have a value. No state is final while the decision is in the store: a
late record, a correction, an outage or a change of rules can move the label to another state, as a new revision.

Invariants:

- A label depends only on the set of records and the clock. The order of arrival, duplicates, batch sizes, partitions
  and restarts do not change what its last revision says.
- A revision is written only when the label's content changes, and is never changed afterwards.
- A missing outcome is never a negative. Silence has a value only if the settings give it one and the source is known
  to have been reporting throughout the window.
- A revision that is mature or has a gap is written only once the clock has reached every record on it.
- No record vanishes: each is stored, counted as a duplicate or as erased, or quarantined.

The state is made of four main kinds of entity, defined in `entities`:

- A *decision* stores the records that name it (`decisions`). Its labels are derived from all of them after every
  change (`label_builder`), and written if they differ from the last revision (`revisions`).
- A *case* stores the outcomes that name only the case, and assigns them to its decisions (`cases`, `attribution`).
- A *policy* records that a policy version has been published (`policies`).
- A *feed* records how far a source has reported, and when it was down (`feeds`, `coverage`).

A *load* brings many records that take effect at one tick (`loads`, `renewals`).

A *hold* keeps the labels of a period out of the training stream, and changes none of them (`holds`).

Entities may be on different partitions, so they affect one another only through `messages`. Times in the state are
mostly *ticks*, which `ticks` explains.
"""
