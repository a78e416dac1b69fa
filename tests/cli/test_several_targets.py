"""Commands that were written for one path and target, after others have been added to the settings."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sidecar.cli import cohorts
from sidecar.cli.targets import Chosen
from sidecar.errors import SidecarError
from sidecar.evidence.gate import run as gate
from tests.evidence.desk import SETTINGS, Desk
from tests.evidence.gate.lender import sound
from tests.operate.test_holds import LENIENT, NOW, STRICT, ago, period, standing
from tests.runtime.replay.files import decision, outcome

pytestmark = pytest.mark.slow

SALES = """
[paths."../sales"]
requires = []
[paths."../sales".targets.bought]
window = "2d"
sources.shop = { kind = "exposed" }
"""
SUPPORT, BOUGHT = Chosen("support", "needed"), Chosen("../sales", "bought")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The gate passes the support desk, and blocks sales, where few outcomes are seen."""
    desk = Desk(tmp_path_factory.mktemp("desk"), SETTINGS + SALES)
    sound(desk)
    desk.recommend("needed", "v1", score=0.5)
    for name in range(20):
        desk.decide(name, path=BOUGHT.path)
    desk.outcome(0, 1, "shop", path=BOUGHT.path, target="bought")
    return desk.replay()


def alone(desk, command, one, *options):
    return json.loads(desk.run(command, "--path", one.path, "--target", one.target, "--json", *options).stdout)


def together(desk, command, *options):
    result = desk.run(command, "--json", *options)
    shown = json.loads(result.stdout)
    return result.exit_code, shown, {Chosen(one["path"], one["target"]): one for one in shown["cohorts"]}


def test_the_gate_judges_each_as_it_would_alone_from_one_reading_and_blocks_if_any_does(desk, tmp_path):
    with mock.patch.object(cohorts, "open_ledger", wraps=cohorts.open_ledger) as opened:
        status, shown, each = together(desk, "gate", "--metrics", tmp_path / "gate.prom")
    assert (status, shown["verdict"], shown["candidate_verdict"], opened.call_count) == (1, "block", None, 1)
    assert each[BOUGHT]["result"] == alone(desk, "gate", BOUGHT)
    text = (tmp_path / "gate.prom").read_text()
    (passed,) = [one for one in text_string_to_metric_families(text) if one.name == "provenance_gate_passed"]
    assert {one.labels["target"]: one.value for one in passed.samples} == {"needed": 1, "bought": 0}
    assert desk.run("gate").output.endswith("All cohorts: BLOCK (path ../sales, target bought)\n")
    assert json.loads(desk.run("gate", "--target", "needed", "--json").stdout) == each[SUPPORT]["result"]


def test_each_verdict_is_pushed_even_if_the_gateway_refuses_another(desk):
    pushed = []

    class Gateway(BaseHTTPRequestHandler):
        def do_PUT(self):
            pushed.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(503 if len(pushed) == 1 else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(SidecarError, match="for path support, target needed: cannot push"):
                desk.run("gate", "--push", f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
    assert [address.rpartition("/")[2] for address in pushed] == ["needed", "bought"]


def test_a_cohort_that_cannot_be_judged_is_no_pass(desk, monkeypatch):
    def judge(cohort, *arguments, real=gate.judge):
        if cohort.scope.path == BOUGHT.path:
            raise SidecarError("it is damaged")
        return real(cohort, *arguments)

    monkeypatch.setattr(gate, "judge", judge)
    with mock.patch("click.echo") as echo, pytest.raises(SidecarError, match="target bought: it is damaged"):
        desk.run("gate", "--json")
    shown = json.loads(echo.call_args.args[0])
    assert (shown["verdict"], [one["error"] for one in shown["cohorts"]]) == ("block", [None, "it is damaged"])


@pytest.mark.parametrize(("candidate", "verdicts"), [("v1", ["block", None]), ("typo", ["block", "block"])])
def test_a_candidate_is_judged_where_it_has_scored_or_else_everywhere(desk, candidate, verdicts):
    _, shown, each = together(desk, "gate", "--candidate", candidate, "--baseline", "v0")
    assert [one["result"]["candidate_verdict"] for one in each.values()] == verdicts
    assert shown["candidate_verdict"] == "block"


@pytest.mark.parametrize("words", [["audit", "--by", "region"], ["measure", "--at-age", "5d"]])
def test_a_cohort_that_the_question_does_not_fit_is_skipped(desk, words):
    status, _, each = together(desk, *words)
    assert (status, each[BOUGHT]["result"], each[SUPPORT]["skipped"]) == (0, None, None)
    assert each[BOUGHT]["skipped"] and each[SUPPORT]["result"]


def test_an_export_has_a_folder_for_each_cohort_that_passes_and_keeps_an_earlier_one_fresh(desk, tmp_path):
    result = desk.run("export", "--out", tmp_path / "new")
    assert result.exit_code == 1 and "nothing was written for path ../sales, target bought" in result.stderr
    assert list(tmp_path.rglob("*.parquet")) == [tmp_path / "new/support/needed/labels.parquet"]

    first = alone(desk, "export", SUPPORT, "--out", tmp_path / "old", "--as-of", "2026-03-20")
    again = together(desk, "export", "--out", tmp_path / "old")[2][SUPPORT]["result"]
    assert json.loads((tmp_path / "old/manifest.json").read_text())["as_of"] == again["as_of"] > first["as_of"]
    assert pl.read_parquet(tmp_path / "old/labels.parquet").height == again["rows"] > 0


def test_a_report_has_a_page_for_each_cohort_and_one_that_lists_them(desk, tmp_path):
    status, shown, _ = together(desk, "report", "--out", tmp_path / "labels.html", "--by", "region")
    pages = ["labels.%2E%2E%2Fsales.bought.html", "labels.html", "labels.support.needed.html"]
    assert (status, shown["verdict"], sorted(file.name for file in tmp_path.iterdir())) == (0, "block", pages)
    assert 'href="./labels.%252E%252E%252Fsales.bought.html"' in (tmp_path / "labels.html").read_text()
    assert "There is no audit" in (tmp_path / pages[0]).read_text()


def test_a_sample_is_planned_for_each_and_drawn_for_the_target_that_has_its_source(desk, tmp_path):
    assert [one["result"]["size"] for one in together(desk, "sample", "--plan", "--size", 4)[2].values()] == [3, 4]
    drawn = desk.run("sample", "--size", 4, "--source", "blind", "--out", tmp_path / "sample.csv", "--json")
    assert json.loads(drawn.stdout)["cohort"]["path"] == "support"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["export", "--out", "x", "--waive", "leakage", "--reason", "r"], "name one: --path support --target needed;"),
        (["sample", "--size", "4", "--source", "who", "--out", "x.csv"], "name one"),
        (["measure", "--target-threshold", "0"], "give --path, one of support, ../sales"),
        (["audit", "--by", "regoin"], "the attribute regoin is not kept"),
        (["report", "--out", "x.html", "--by", "regoin"], "no path keeps the attribute regoin"),
        (["gate", "--target", "neded"], "there is no target neded: the settings have needed, bought"),
        (["gate", "--from", "2026-03-02", "--to", "2026-03-01"], "^--from [^;]* is not before [^;]*$"),
    ],
)
def test_what_makes_no_sense_for_all_says_what_to_name(desk, words, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SidecarError, match=says):
        desk.run(*words)
    assert list(tmp_path.iterdir()) == []


def test_the_gate_holds_only_the_cohort_that_it_blocks_and_an_operator_holds_all(running):
    sidecar, time = running(LENIENT + STRICT.replace("paths.support", "paths.sales")), ago(3)
    for path in ("support", "sales"):
        sidecar.send(
            *(decision(f"{path}{n}", time, path=path) for n in range(6)),
            *(outcome(f"{path}{n}", time, value=n % 2, path=path) for n in range(4)),
        )
    sidecar.send(decision("open", NOW))

    def in_training():
        return {row["path"] for row in standing(sidecar.process.records("training")).values()}

    assert in_training() == {"support", "sales"}
    assert (sidecar.invoke("gate", "--enforce", *period()).exit_code, in_training()) == (1, {"support"})
    assert [one["result"]["changed"] for one in sidecar.json("hold", "--reason", "in doubt")["cohorts"]] == [True] * 2
    assert in_training() == set()
