import random
from collections import Counter

import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.audit.flow.disparity import critical_value, trace
from sidecar.evidence.audit.flow.findings import of_disparities
from sidecar.evidence.audit.flow.journeys import Journey
from sidecar.evidence.audit.flow.structure import structural_findings
from sidecar.evidence.audit.matrix import Mass
from sidecar.settings import parse_settings
from sidecar.settings.flows import ChannelSettings
from tests.evidence.audit.office import PATH, Office, cells, group, loan

FLOW = """
[flows.f]
target = "default"
feedback = [{ from = "verdict", to = "history" }]
sites = { form.holds = "claims", file.holds = "records", alert = {}, verdict = {}, history.training = true }
channels.review = { kind = "person", inputs = ["alert"], output = "verdict", path = "second" }
channels.screen = { kind = "model", inputs = ["form", "file", "history"], output = "alert", path = "first" }
stakeholders.clients.impacts.money = { screen = { tn = 2, fn = -10 }, review = { fp = -5, tp = 1 } }
stakeholders.clients.impacts.delay = { review = { tp = -1, fp = -1, tn = -1, fn = -1 } }
stakeholders.clerks.regardless = "Their work changes."
"""
SETTINGS = PATH.format(name="first") + PATH.format(name="second") + FLOW


def step(path, case, action, truth=None, team="a", **more):
    return loan(f"{path}{case}-{more.get('day', 0)}", team, action, truth, path=path, case=case, **more)


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    loans = [
        step("first", 1, "approve", 0),
        step("first", 2, "approve", 1),
        step("first", 3, "approve"),
        # The second path alone knows the truth, and does not log the team.
        *(step("first", 4, "decline"), step("second", 4, "decline", 0, team=None, day=5)),
        # Reviewed twice, and the independent label outranks the bank's.
        *(step("first", 5, "decline", 0), step("second", 5, "decline", day=1)),
        step("second", 5, "approve", 1, day=2, source="bank"),
        *(step("first", 6, "decline"), step("second", 6, "decline")),
        step("first", 7, "decline", 1),  # Not yet reviewed.
        step("first", 8, "approve", 0, team="b", day=4),
    ]
    settings = SETTINGS.replace("history.training = true", 'history = { training = true, path = "second" }')
    return Office(tmp_path_factory.mktemp("flow"), loans, settings)


def test_cases_are_followed_from_stage_to_stage(office):
    audit = office.audit("--flow", "f", "--by", "team")
    a = group(audit, team="a")
    assert audit["stages"] == ["screen", "review"]
    assert (a["cases"], a["unfinished"]) == (7, 1)
    screen, review = a["stages"].values()
    assert (cells(screen["own"]), cells(screen["left"])) == ((1, 2, 1, 1), (0, 0, 1, 1))
    assert (cells(review["own"]), cells(review["so_far"])) == ((0, 1, 1, 0), (0, 1, 2, 1))
    assert (review["own"]["cases"], review["own"]["censored_rate"]["numerator"]) == (3, 1)


def test_impact_is_weighed_by_the_stage_of_leaving_and_kept_apart_by_class(office):
    audit = office.audit("--flow", "f", "--by", "team")
    money, delay = group(audit, team="a")["impacts"]
    assert (money["by_stage"], money["total"], money["per_case"]) == ({"screen": -8, "review": -5}, -13, -13 / 4)
    assert money["bounds"] == {"low": (-13 - 10 - 5) / 6, "high": (-13 + 2 + 1) / 6}
    assert (delay["total"], delay["bounds"]) == (-2, {"low": -0.5, "high": -0.5})
    assert audit["affected_regardless"] == {"clerks": "Their work changes."}


@pytest.mark.slow
def test_a_case_belongs_to_the_period_of_its_first_decision(office):
    early, late = (office.audit("--flow", "f", flag, "2025-03-04")["overall"] for flag in ("--to", "--from"))
    assert (early["cases"], early["stages"]["review"]["own"]["cases"], late["cases"]) == (7, 3, 1)


def test_each_attribute_is_listed_beside_the_intersections(office):
    keys = [tuple(one["group"].values()) for one in office.audit("--flow", "f", "--by", "team,town")["groups"]]
    assert keys == [("a",), ("b",), ("north",), ("a", "north"), ("b", "north")]


@pytest.mark.slow
def test_a_flow_with_no_cases_still_has_its_structure(office):
    assert "trained on choices downstream" in office.run("audit", "--flow", "f", "--from", "2026-01-01")
    office.run("report", "--flow", "f", "--from", "2026-01-01", "--out", office.folder / "empty.html")


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("", "", ["feedback_loop", "blended_inputs"]),
        ('from = "verdict"', 'from = "form"', ["blended_inputs"]),
        ('kind = "model"', 'kind = "model", shows_parts = true', ["feedback_loop"]),
        ('"records"', '"claims"', ["feedback_loop"]),
    ],
)
def test_findings_from_structure_alone(old, new, kinds):
    flow = parse_settings(SETTINGS.replace(old, new)).flows["f"]
    assert [finding.kind for finding in structural_findings(flow)] == kinds


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["alert"]', '["alarm"]', "channels.review names the site alarm"),
        ('["form", ', '["verdict", ', "cycle through review, screen"),
        ('path = "second"', 'path = "third"', "flows.f.channels.review.path: third is not under paths"),
        ('target = "default"', 'target = "fraud"', "flows.f.target"),
        ("history.training = true", "history = {}", "needs training = true"),
        ("{ screen = {", "{ scan = {", "scan is not a channel with a path"),
        ("tn = 2", "tm = 2", "screen.tm: unknown key"),
        ("positive_actions", 'causal.graph = { a = ["b"], b = ["a"] }\npositive_actions', "cycle through a, b"),
        ("positive_actions", 'causal.resolving = ["job"]\npositive_actions', "job is not in the graph"),
    ],
)
def test_a_wrong_declaration_is_named(old, new, message):
    with pytest.raises(SidecarError, match=message):
        parse_settings(SETTINGS.replace(old, new))


def funnel(counts):
    """From the number of cases that left at each stage, and last the number that passed them all."""
    stages = len(counts) - 1
    ways = [(*[True] * n, False, *[None] * stages)[:stages] for n in range(stages + 1)]
    return [
        Journey((), way, None, True, False, Mass.of(count)) for way, count in zip(ways, counts, strict=True) if count
    ]


def traced(ours, theirs):
    names = "abcdef"[: len(ours) - 1]
    stages = {name: ChannelSettings(kind="rule", inputs=("x",), output="y") for name in names}
    keys = {"team": "b"}, {"team": "a"}
    return trace(keys, (funnel(ours), funnel(theirs)), stages, "positive_rate", critical_value(len(names) + 1))


def test_the_stage_that_adds_to_a_disparity_is_told_from_one_that_inherits_it():
    found = traced([600, 200, 150, 0, 50], [500, 250, 50, 100, 100])
    assert [step.change for step in found.stages] == ["grows", "steady", "grows", "shrinks"]
    assert (found.arises_at, found.grows_most_at) == ("a", "c")
    assert [step.ratio.value for step in found.stages] == pytest.approx([0.8, 0.8, 0.25, 0.5], abs=0.01)


def test_a_disparity_that_no_one_stage_explains_is_still_told():
    (finding,) = of_disparities([traced([120, 106, 93, 82, 72, 527], [90, 82, 75, 68, 62, 623])])
    assert finding.channel is None and "builds up" in finding.detail


def test_a_disparity_in_errors_says_how_far_missing_truth_could_move_it():
    def side(*counts):
        kinds = (True, 0), (False, 0), (True, None), (False, None)
        return [
            Journey((), (choice,), truth, True, False, Mass.of(n))
            for (choice, truth), n in zip(kinds, counts, strict=True)
        ]

    stages = {"a": ChannelSettings(kind="rule", inputs=("x",), output="y")}
    found = trace(({"team": "b"}, {"team": "a"}), (side(60, 40, 0, 200), side(20, 80, 100, 0)), stages, "fpr", 2)
    (finding,) = of_disparities([found])
    assert finding.detail.endswith("could put it anywhere from 0.33 to 3.00.")


def test_a_fair_funnel_is_rarely_accused():
    rng = random.Random(2)

    def counts(size):
        drawn = Counter(rng.choices(range(4), [0.5, 0.3, 0.1, 0.1], k=size))
        return [drawn[stage] for stage in range(4)]

    accused = sum(bool(list(of_disparities([traced(counts(150), counts(600))]))) for _ in range(600))
    assert accused <= 0.05 * 600
