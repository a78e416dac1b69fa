"""Open Policy Agent's decision logs. The revision of the bundle is the version of the policy."""

from typing import Any

from sidecar.intake.message import Message
from sidecar.intake.systems.base import System, require_map


class Opa(System):
    def unwrap(self, message: Message) -> bool:
        event = require_map(message.body, "decision log event")
        if "decision_id" not in event and "level" in event and "msg" in event:  # Another line of its console log.
            return False
        path = event.get("path")
        message.meta["path"] = path.removeprefix("/") if isinstance(path, str) else None
        message.meta["bundle"], message.meta["revision"] = self._bundle(event, message)
        for pointers in (event.get("erased"), event.get("masked")):
            if isinstance(pointers, list):
                message.masked_paths += map(_dotted, pointers)
        return True

    def _bundle(self, event: dict[str, Any], message: Message) -> tuple[str | None, Any]:
        """The bundle's name and revision. A missing revision is never guessed, so the decision then gets a gap."""
        bundles = require_map(event.get("bundles") or {}, "map of bundles")
        name = self.settings.bundle
        if not bundles:
            return name, event.get("revision") or None
        if name is None and len(bundles) > 1:
            names = ", ".join(sorted(bundles))[:200]
            why = f"OPA has several bundles loaded ({names}), so set bundle to the one that holds this policy"
            message.unknown_meta = {"bundle": why, "revision": why}
            return None, None
        name = name or next(iter(bundles))
        return name, require_map(bundles.get(name) or {}, "bundle").get("revision") or None


def _dotted(pointer: Any) -> str:
    return ".".join(part.replace("~1", "/").replace("~0", "~") for part in str(pointer).split("/")[1:])
