"""The README's example runs, the reference names every key and reason, the index every page, and no link is dead."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from sidecar.rules.ledger import STATES, Label
from sidecar.rules.quarantine import REASONS
from sidecar.settings import parse_settings
from sidecar.settings.kafka import KafkaSettings
from sidecar.settings.paths import PathSettings, SourceSettings, TargetSettings
from sidecar.settings.redis import RedisSettings
from tests.manual import blocks

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *MANUAL]


@pytest.mark.slow
def test_the_readme_example_gives_an_eligible_label(tmp_path):
    (tmp_path / "sidecar.toml").write_text(blocks("README.md", "toml")[0])
    (tmp_path / "events.jsonl").write_text(blocks("README.md", "json")[0])
    for line in blocks("README.md", "sh")[1].splitlines():
        subprocess.run([sys.executable, "-m", *shlex.split(line)], cwd=tmp_path, check=True, capture_output=True)
    label = json.loads((tmp_path / "ledger" / "training.jsonl").read_text())
    assert (label["observation_state"], label["value"]) == ("exposed", 1)


def test_the_settings_page_has_a_valid_example_and_every_key():
    assert len(parse_settings(blocks("docs/reference/settings.md", "toml")[0]).rulebook().paths["support"].sources) == 5
    tables = (PathSettings, TargetSettings, SourceSettings, KafkaSettings, RedisSettings)
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert [key for table in tables for key in table.model_fields if f"`{key}`" not in page] == ["targets"]


def test_every_state_reason_and_field_of_a_label_is_explained():
    pages = (ROOT / "docs/reference/records.md").read_text() + (ROOT / "docs/concepts/labels.md").read_text()
    assert [name for name in (*STATES, *REASONS, *Label.__struct_fields__) if f"`{name}`" not in pages] == []


def test_the_index_names_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / file for file in re.findall(r"^- \[.*?\]\((.*?)\)", index.read_text(), re.MULTILINE)}
    assert listed == set(MANUAL) - {index}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (file, anchor)
