"""Replaces ids with keyed pseudonyms, and drops features, before a record is stored or passed on.

A pseudonym ends in a check value made with the key, so it is recognised and left as it is. Applying this twice is
thus the same as once: a record may pass `capture`, then the intake, then come round again from quarantine.
"""

import hmac
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from sidecar.intake.forwarded import native_json
from sidecar.parsing.native_types import Native, int_if_whole
from sidecar.rules import admission, limits
from sidecar.rules.codes import Reason
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import TYPE_NAMES, Decision, Recommendation, Resolution
from sidecar.settings import Settings

_PSEUDONYM = re.compile(r"pn1_([0-9a-f]{32})([0-9a-f]{8})")
_FIELDS_OF = {kind.__name__.lower(): {"type", *kind.__struct_fields__} for kind in Native.__args__}
_REMOVED = "[removed]"
_LEFT_OUT = " The original is left out, since it may hold what [privacy] removes."


class ForeignPseudonym(ValueError):
    """The pseudonym was made with another key, so it would never join the same id sent in the clear."""


class Privacy:
    def __init__(self, settings: Settings) -> None:
        privacy = settings.privacy
        self._hidden = tuple(sorted(set(privacy.pseudonymise)))
        self._key = privacy.read_key() if self._hidden else b""
        self._drop_features = privacy.drop_features
        self.active = bool(self._hidden) or self._drop_features

    @property
    def case_fingerprint(self) -> str:
        """Differs whenever the same case id would be stored differently. Empty if it is stored in the clear."""
        return self._mac("fingerprint", "")[:16] if "case_id" in self._hidden else ""

    def pseudonym(self, field: str, value: str) -> str:
        """How the value of `actor` or `case_id` is stored."""
        if field not in self._hidden or not value:
            return value
        if found := _PSEUDONYM.fullmatch(value):
            if self._mac("check", found[1])[:8] != found[2]:
                raise ForeignPseudonym(f"{field} is a pseudonym made with another key")
            return value
        return self._make(field, value)

    def apply(self, item: Item) -> Item:
        if not self.active:
            return item
        if isinstance(item, Refusal):
            return self._refusal(item)
        if isinstance(item.record, Resolution):  # Its entry comes from the ledger.
            return item
        try:
            return self._arrival(item)
        except ForeignPseudonym as error:
            detail = f"Its {error}: give every `sidecar run` and `sidecar capture` the same privacy.key."
            return self._refusal(admission.refusal(replace(item, raw=native_json(item)), Reason.INVALID, detail))

    def _mac(self, purpose: str, text: str) -> str:
        return hmac.digest(self._key, f"{purpose}\0{text}".encode(), "sha256").hex()

    def _make(self, field: str, value: str) -> str:
        body = self._mac(field, value)[:32]
        return f"pn1_{body}{self._mac('check', body)[:8]}"

    def _arrival(self, arrival: Arrival) -> Arrival:
        record = arrival.record
        changes: dict[str, Any] = {
            field: self.pseudonym(field, value) for field in self._hidden if (value := getattr(record, field, None))
        }
        if self._drop_features and isinstance(record, Recommendation):
            changes["features"] = None
        arrival = replace(arrival, record=replace(record, **changes))
        if "case_id" in self._hidden and isinstance(record, (Recommendation, Decision)) and record.case_id is None:
            # A decision with no case id is its own case. An outcome that names that case will have its id
            # pseudonymised, so the decision needs the same pseudonym to be joined to it.
            arrival.own_case = self._make("case_id", arrival.decision_id or "")
        arrival.raw = native_json(arrival)  # The original may repeat, under any name, what was removed.
        arrival.size = len(arrival.raw)
        return arrival

    def _refusal(self, refusal: Refusal) -> Refusal:
        raw = self._scrubbed(refusal.raw)
        return replace(
            refusal,
            raw=raw,
            detail=refusal.detail + _LEFT_OUT if refusal.raw and not raw else refusal.detail,
            case_id=refusal.case_id and self._hide("case_id", refusal.case_id),
        )

    def _scrubbed(self, raw: bytes) -> bytes:
        """The original of a refused record, with its private values hidden.

        It is empty unless the original is a native record, since in any other message they could be anywhere.
        """
        try:
            document = msgspec.json.decode(raw, type=dict)
            if document.get("type") not in TYPE_NAMES.values():
                return b""
            if self._drop_features:
                document.pop("features", None)
            known = _FIELDS_OF[document["type"]]
            return to_json({k: self._hide(k, value) if k in known else _REMOVED for k, value in document.items()})
        except (ValueError, msgspec.DecodeError, RecursionError):
            return b""

    def _hide(self, field: str, value: Any) -> Any:
        """Pseudonymise a value of a refused record.

        A value that is not a valid id is removed instead. Its pseudonym would be a valid id, and a redrive would then
        join the record to a wrong case.
        """
        if field not in self._hidden or value is None:
            return value
        value = int_if_whole(value)
        if type(value) not in (str, int) or (field == "case_id" and len(str(value)) > limits.ID_CHARACTERS):
            return [_REMOVED]
        try:
            return self.pseudonym(field, str(value))
        except ForeignPseudonym:
            return value
