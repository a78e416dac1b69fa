"""The report, opened in headless Chromium."""

import base64
import json
import random
import re
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from sidecar.cli import cli
from sidecar.errors import SidecarError
from sidecar.evidence.gate.run import CHECKS
from sidecar.evidence.gate.verdict import GAIN
from sidecar.evidence.report.banner import PLAINLY
from tests.evidence.audit.flow.test_flows import SETTINGS, step
from tests.evidence.audit.office import CATEGORY, LOANS, OPEN, Office, loan

MARKUP = "<script>alert(1)</script>"
HOSTILE = [MARKUP, '"><img src=x onerror=f()>', "{{ 7*7 }} $\\frac{$", "_&amp;]]></text>", "\u202e\x00 日本語"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.fail("the report's tests need chromium", pytrace=False)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@pytest.fixture
def show(browser):
    """Write an office's report and open it. It must load every chart, fetch nothing, and log nothing."""
    page = browser.new_page(viewport={"width": 1000, "height": 800}, offline=True)
    events = []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))

    def show(office, *arguments):
        office.run("report", "--out", out := office.folder / "report.html", *arguments)
        page.goto(out.as_uri())
        assert events == [out.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("script, [onerror], img:not(figure img)").count() == 0
        assert fits(page)
        return page

    yield show
    page.close()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")


def chart_words(page):
    """The text in the charts, each of which must be well-formed."""
    sources = page.evaluate("[...document.images].map(image => image.src)")
    drawings = [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in sources]
    return {text.text for drawing in drawings for text in drawing.iterfind(".//{*}text")}


def lending(teams, size):
    rng = random.Random(4)
    for id in range(size):
        team, score = teams[id % len(teams)], rng.random()
        action, selected = ("decline" if score > bar else "approve" for bar in (0.3 if team == "b" else 0.7, 0.7))
        more = {"score": score, "selected": selected, "reason": team, "features": {team: 1}, "version": team}
        yield loan(f"{team}{id}", team, action, int(rng.random() < score), day=id % 8, **more)


def test_the_verdict_comes_first_and_the_figures_are_those_of_the_commands(show, tmp_path):
    office = Office(tmp_path, [*lending("ab", 400), loan("late", "a", day=10), loan("hidden", "a", "decline")])
    page = show(office, "--by", "team")
    assert page.locator("main > :first-child h1").inner_text().endswith("Do not train on these labels")
    assert PLAINLY["label_window_open"] in page.inner_text("#verdict")
    assert page.locator("svg .count").all_text_contents() == ["400", "402", "400", "400", "400"]
    assert {"1 immature", "1 censored"} <= set(page.locator("svg text").all_text_contents())
    b, a = sorted(office.audit("--by", "team")["groups"], key=lambda one: one["group"]["team"], reverse=True)
    rates = ["{value:.0%} ({low:.0%} to {high:.0%})".format(**one["fpr"]) for one in (b, a)]
    assert "false positive rate is {} for b, and {} for a".format(*rates) in page.inner_text("#found")
    assert page.locator("table:visible").count() == 0
    unfold(page)
    assert "\t".join(str(b[key]) for key in ("labelled", "tp", "fp", "tn", "fn")) in page.inner_text("main")
    assert {"independent", "censored", "immature", "False positive rate", "Its basins"} <= chart_words(page)

    page.set_viewport_size({"width": 375, "height": 700})
    assert fits(page)
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less its margins.
    page.emulate_media(media="print")
    assert fits(page)


def test_labels_that_pass_are_not_blamed_for_a_candidate_that_fails(show, tmp_path):
    loans = [[*one, one[2] | {"shadow": True, "model_version": "coin", "score": 0.5}] for one in lending("a", 80)]
    page = show(Office(tmp_path, loans), "--by", "team", "--candidate", "coin", "--baseline", "a")
    assert "may be trained on" in page.inner_text("#labels.pass h1")
    assert "coin is not shown to be better than a" in page.inner_text("#candidate.block h2")
    assert "not train" not in page.inner_text("#verdict") and not re.search(r"\.\d{4}", page.inner_text("#verdict"))
    assert "not two groups large enough" in page.inner_text("#found")


def test_the_findings_are_few_and_from_the_best_evidence(show, tmp_path):
    """The bank only echoes the choice. A quarter of the loans are reviewed, and a fifth of those defaulted."""
    loans = []
    for n in range(1200):
        team, rank = "ab"[n % 2], n // 8 % 10
        declined = rank < (7 if team == "b" else 4)
        more = {"score": 0.5, "features": {"branch": team}, "town": team, "source": "bank"}
        loans.append(loan(n, team, "decline" if declined else "approve", int(declined), **more))
        if n // 2 % 4 == 0:
            loans[-1].append(loan(n, team, truth=int(rank < 2))[-1] | {"sample_probability": 0.25})
    loans += [loan(f"unseen{n}", "a", town="a") for n in range(20)]
    page = show(Office(tmp_path, loans, OPEN))
    findings = page.locator("#found li").all_inner_texts()
    assert len(findings) == 5
    assert findings[0].startswith("The rate of default is 20% (") and findings[0].endswith("and say 55%.")
    errors = next(one for one in findings if "By team, the false positive rate" in one)
    assert re.search(r"is 6[23]% \(.*\) for b, and 25% \(.*\) for a\. .* Routine readings say 0% and 0%", errors)
    words = page.inner_text("main")
    assert "lies outside those bounds, and routine readings differ from independent ones on 35%" in words
    assert "The logged feature branch reveals the team" in words and "model reads" not in words
    assert {"corrected", "AUC on independent evidence"} <= chart_words(page)


def test_labels_that_nothing_has_checked_say_so_with_a_failed_version_and_a_short_window(show, tmp_path):
    loans = []
    for n in range(400):
        truth, version = n // 2 % 2, "12"[n % 2]
        score = 0.2 + 0.6 * truth if version == "1" else n // 4 % 2
        loans.append(loan(n, "a", truth=truth, source="bank", score=score, version=version))
        if n % 5 == 0:
            loans[-1][-1]["event_time"] = "2025-03-02T12:00:00Z"
    first, second, *rest = show(Office(tmp_path, loans), "--by", "team").locator("#found li").all_inner_texts()
    assert first.startswith("Nothing independent has checked these labels.")
    assert second.startswith("The live model risk 2 has an AUC of 0.50 (") and "risk 1 has 1.00" in second
    assert any(one.startswith("The window cuts off 20% (") for one in rest)


def test_markup_stays_text(show, tmp_path):
    settings = LOANS.replace('"town"', json.dumps(MARKUP))
    loans = [*lending([*HOSTILE, "b"], 240), loan(MARKUP, "b", "approve", selected=MARKUP, reason=HOSTILE[1])]
    page = show(Office(tmp_path, loans, settings))
    words = page.locator("main").text_content()
    assert [text for text in HOSTILE[:4] if text not in words] == []
    assert "\\u202e\\x00 日本語" in words
    assert {MARKUP, *HOSTILE[2:4]} <= chart_words(page)


def test_markup_in_a_flow_stays_text(show, tmp_path):
    settings = SETTINGS.replace("review =", '"<b>x</b>" =').replace("Their work changes.", MARKUP)
    loans = [step(path, n, "decline", n % 2, HOSTILE[n % 2]) for n in range(80) for path in ("first", "second")]
    page = show(Office(tmp_path, loans, settings), "--flow", "f")
    assert "<b>x</b> (person)" in page.locator("svg text").all_text_contents()
    assert MARKUP in page.text_content("main") and page.locator(".feedback").count() == 2


def test_thousands_of_values_and_a_group_of_three_give_a_short_page(show, tmp_path):
    singles = [loan(n, f"{'long ' * 40}{n}", truth=n % 2, town="north") for n in range(3000)]
    office = Office(tmp_path, [*lending("ab", 100), *lending(["three"], 3), *singles])
    page = show(office, "--by", "team")
    words = page.locator("main").text_content()
    assert "Of 3,003 groups, the 30 largest are compared" in words and "2,963 more rows" in words
    assert page.locator(".part:has(b:text('Equalized odds')) tbody tr").count() == 2
    assert "three (small)" in chart_words(page)
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
    assert page.evaluate("document.body.scrollHeight") < 5_000

    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('details table')].every(table => table.checkVisibility())")


@pytest.mark.parametrize(
    ("loans", "settings", "words"),
    [
        ([], LOANS, "The cohort is empty"),
        ([loan(1, "a", truth="late")], CATEGORY, "values are the numbers 0 and 1"),
        ([loan(1, "a", truth=12.5), loan(2, "a", truth=-3)], LOANS, "values are the numbers 0 and 1"),
        ([loan(1, "a")], LOANS.replace('"team", "town"', ""), "list the attributes to keep"),
        ([loan(1, "a")], LOANS.replace('positive_actions = ["decline"]', ""), "audit.positive_actions"),
    ],
)
def test_a_ledger_that_cannot_be_audited_still_has_a_page(show, tmp_path, loans, settings, words):
    assert words in show(Office(tmp_path, loans, settings)).inner_text("main")


@pytest.mark.slow
def test_the_same_ledger_gives_the_same_page(tmp_path):
    office = Office(tmp_path, lending("ab", 80))
    for name in ("one", "two"):
        printed = office.run("report", "--by", "team", "--json", "--out", tmp_path / f"{name}.html")
    assert json.loads(printed) == {"out": str(tmp_path / "two.html"), "verdict": "pass", "blocking": []}
    assert (tmp_path / "one.html").read_bytes() == (tmp_path / "two.html").read_bytes()


@pytest.mark.slow
def test_what_cannot_be_written_is_refused(tmp_path):
    office = Office(tmp_path, [loan(1, "a")])
    with pytest.raises(SidecarError, match="race is not kept"):
        office.run("report", "--by", "race", "--out", tmp_path / "report.html")
    with pytest.raises(SidecarError, match="cannot write"):
        office.run("report", "--by", "team", "--out", office.config / "report.html")
    result = CliRunner().invoke(cli, ["report", "--config", str(office.config), "--out", str(office.config)])
    assert (result.exit_code, office.config.read_text()) == (2, LOANS)


def test_every_check_of_the_gate_has_plain_words():
    assert {*PLAINLY, GAIN} == set(CHECKS)
