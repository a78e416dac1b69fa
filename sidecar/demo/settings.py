"""The desk's settings: in days for a replay, and in seconds for watching it live."""

PATH, TARGET = "support", "specialist_needed"
HEADER = "# The simulated support desk of `sidecar demo`."

_TEMPLATE = """\
{header}

[paths.support]
link_wait = "{link_wait}"
action_wait = "{action_wait}"
keep = "{keep}"
defers = ["triage"]  # The policy leaves these tickets to a person.
attributes = ["plan", "language"]
score_bands = [0.25, 0.5, 0.75]

[paths.support.targets.specialist_needed]
window = "{window}"
grace = "{grace}"
type = "binary"
censored_by = ["general_queue"]  # Nobody there can tell whether a specialist was needed.
revealed_by = ["specialist"]

[paths.support.targets.specialist_needed.sources]
# The ticket's final status.
helpdesk = {{ kind = "exposed" }}
# Its heartbeats come more often than max_pause. A longer pause is a hole, in which silence says nothing.
reopened = {{ kind = "proxy", silence = 0, silence_means = "the desk reports every reopening", max_pause = "{pause}" }}
# A random sample, judged without sight of the score or the route.
blind_qa = {{ kind = "independent", windowed = false }}
# Settles some of the tickets on which the other two disagree.
board = {{ kind = "adjudicated" }}

[paths.support.audit]
positive_actions = ["specialist"]
"""

REPLAYED = _TEMPLATE.format(
    header=HEADER, link_wait="5m", action_wait="4h", keep="30d", window="7d", grace="1h", pause="3h"
)
LIVE = _TEMPLATE.format(
    header=HEADER, link_wait="10s", action_wait="20s", keep="10m", window="45s", grace="5s", pause="15s"
)
