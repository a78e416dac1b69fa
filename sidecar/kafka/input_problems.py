"""Why an input cannot be read. It then holds the clock, while the other inputs go on."""

from enum import StrEnum


class InputProblem(StrEnum):
    ABSENT = "absent"
    UNMAPPED = "unmapped"
    FORBIDDEN = "forbidden"
    COMPACTED = "compacted"
    NO_ANSWER = "no_answer"
    NO_SCHEMA = "no_schema"
    OPEN_TRANSACTION = "open_transaction"
    EXPIRED = "expired"
    REPLACED = "replaced"

    @property
    def is_loss(self) -> bool:
        """Records are gone, so waiting will not help."""
        return self in (InputProblem.EXPIRED, InputProblem.REPLACED)

    def describe(self, topic: str, partition: int) -> str:
        """A negative partition means the whole topic."""
        place = f"topic {topic}" if partition < 0 else f"topic {topic} partition {partition}"
        remedy = f": to go on without them, run sidecar accept-loss --topic {topic} --reason TEXT"
        return f"{place}, {_CLAUSES[self]}{remedy if self.is_loss else ''}"


_CLAUSES = {
    InputProblem.ABSENT: "which does not exist or may not be read",
    InputProblem.UNMAPPED: "which only newer settings map: restart every worker with them",
    InputProblem.FORBIDDEN: "which may not be read: grant the sidecar Read on it",
    InputProblem.COMPACTED: "which is compacted, so records may be removed unread: set cleanup.policy=delete",
    InputProblem.NO_ANSWER: "which does not answer: check that it has a leader",
    InputProblem.NO_SCHEMA: "whose next message needs the schema registry, which does not answer",
    InputProblem.OPEN_TRANSACTION: "on which a producer has left a transaction open",
    InputProblem.EXPIRED: "whose records were deleted before they were read",
    InputProblem.REPLACED: "which was deleted and made again, so that its unread records are gone",
}
