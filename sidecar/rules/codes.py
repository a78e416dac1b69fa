"""The fixed words of the ledger. Each is stored and written as its text, so none can be renamed."""

from enum import StrEnum, auto


class ObservationState(StrEnum):
    """A label has the first of these that applies. The store keeps a state as its position, so the order is fixed."""

    IMMATURE = auto()
    UNKNOWN = auto()
    ADJUDICATED = auto()
    INDEPENDENT = auto()
    CENSORED = auto()
    EXPOSED = auto()
    PROXY = auto()
    UNOBSERVED = auto()


class Basis(StrEnum):
    """What a reading rests on."""

    OBSERVED = auto()
    SILENCE = auto()


class Ineligibility(StrEnum):
    """Why a label may not be trained on."""

    NO_VALUE = auto()
    STATE = auto()
    MODEL_DERIVED = auto()
    NO_CONSENT = auto()


class Reason(StrEnum):
    """Why a record is in quarantine, or why a label has a gap. A few, such as `conflict`, can be either."""

    UNDECODABLE = auto()
    INVALID = auto()
    TOO_LARGE = auto()
    UNKNOWN_PATH = auto()
    FUTURE_TIME = auto()
    TOO_LATE = auto()
    CONFLICT = auto()
    NO_DECISION = auto()
    OUTCOME_BEFORE_DECISION = auto()
    UNKNOWN_CORRECTION = auto()
    UNKNOWN_TARGET = auto()
    MISSING_DECISION = auto()
    MISSING_RECOMMENDATION = auto()
    MISSING_ACTION = auto()
    MISSING_POLICY_VERSION = auto()
    UNKNOWN_POLICY = auto()
    UNKNOWN_SOURCE = auto()
    FEED_OUTAGE = auto()
    UNUSABLE_RECORD = auto()
    UNKNOWN_ACTION = auto()
    DISPUTED = auto()
    AMBIGUOUS = auto()


class Holder(StrEnum):
    """Who has placed or released a hold."""

    GATE = auto()
    OPERATOR = auto()


class EntryStatus(StrEnum):
    """Whether a quarantine entry still needs attention."""

    OPEN = auto()
    RESOLVED = auto()


class EntrySubject(StrEnum):
    """What a quarantine entry is about: a record that cannot be used, or a decision's gap."""

    RECORD = auto()
    GAP = auto()


class Repeat(StrEnum):
    """What `sidecar load` found in the ledger's labels of a record that it sends."""

    RECORD = auto()
    ID = auto()
    """Only its decision id."""
