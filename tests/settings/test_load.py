import json
import tomllib
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from sidecar.settings import load_settings, parse_settings
from tests.intake.reading import PATHS
from tests.intake.test_fuzz import altered, damaged
from tests.manual import blocks
from tests.traffic import settings_text

CONNECTIONS = """
timezone = "UTC"
kafka = { bootstrap = "127.0.0.1:9092", partitions = 3, security_protocol = "SASL_SSL", username = "u", password = "p" }
redis.url = "redis://127.0.0.1"
http = { listen = "127.0.0.1:9464", token = "t" }
registry = { timeout_s = 2, username = "u", password = "p" }
privacy = { pseudonymise = ["actor"], key = "0123456789abcdef0123456789abcdef" }
"""
PAGES = [
    "docs/how-to/inputs.md",
    "docs/how-to/files.md",
    *(f"docs/how-to/integrations/{name}.md" for name in ("kserve", "opa", "sagemaker")),
]
TEXTS = [CONNECTIONS + PATHS, settings_text(), *(text for page in PAGES for text in blocks(page, "toml"))]
SCALARS = st.sampled_from(
    [True, 0, -1, 2**63 - 1, "", "\0", "1s", "9" * 14 + "d", "%", "[", "a(", "[::0]", "`1", "opa"]
)
SCALARS |= st.floats() | st.text(st.characters(max_codepoint=0xD7FF))
KEYS = st.sampled_from(["body", "join", "values", "constant", "type", "kind", "window", "entries"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=4)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def test_the_defaults():
    settings = parse_settings(PATHS)
    path = settings.rulebook().paths["support"]
    assert (path.link_wait, path.action_wait, path.keep) == (timedelta(minutes=5), timedelta(minutes=5), timedelta(30))
    assert set(path.requires) == {"recommendation", "policy", "action"}
    assert path.targets["needed"].grace == timedelta(hours=1)
    assert (settings.kafka.prefix, settings.http.listen, settings.registry.url) == (
        "provenance",
        "127.0.0.1:9464",
        None,
    )


@pytest.mark.parametrize(("text", "seconds"), [("250ms", 0.25), ("90s", 90), ("1.5h", 5400), ("1d 12h", 129_600)])
def test_durations(text, seconds):
    assert parse_settings(PATHS + f'link_wait = "{text}"').paths["support"].link_wait.total_seconds() == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "paths: this key is required"),
        ("paths = ", "not valid TOML"),
        (PATHS + 'link_wiat = "5m"', "paths.support.link_wiat: unknown key"),
        (PATHS + "link_wait = 300", "paths.support.link_wait: write a duration"),
        (PATHS + 'keep = "101000d"', "100 years"),
        (PATHS + 'defers = "triage"', "defers: write it as a list"),
        (PATHS + "score_bands = [0.5, 0.25]", "rising order"),
        (PATHS.replace('"exposed"', '"proxy", silence = 0'), "silence needs silence_means"),
        (PATHS.replace('"exposed"', '"exposed", model_derived = true'), "only a proxy"),
        ('timezone = "Paris"' + PATHS, "timezone: use an IANA"),
        ('http.listen = "9464"' + PATHS, "http.listen: write it as host:port"),
        ('kafka.security_protocol = "SASL_SSL"' + PATHS, "needs username"),
        ('registry.url = "registry:8081"' + PATHS, "registry.url: start it with http"),
        ('registry.username = "u"' + PATHS, "together with password"),
        ("a" + ".a" * 100_000 + " = 1", "to a line"),
        ("a = " + "[\n" * 100_000, "not valid TOML"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(SidecarError, match=message):
        parse_settings(text)


@pytest.mark.parametrize("line", ['redis.url = "tcp://:hunter2@h"', 'registry.url = "https://u:hunter2@h"'])
def test_an_error_does_not_show_a_secret(line):
    with pytest.raises(SidecarError) as raised:
        parse_settings(line + PATHS)
    assert "hunter2" not in str(raised.value)


def test_the_environment_overrides_the_file():
    environment = {
        "SIDECAR_KAFKA__PARTITIONS": "12",
        "SIDECAR_KAFKA__PREFIX": "",
        "SIDECAR_REGISTRY__PASSWORD": "hunter2",
    }
    settings = parse_settings(CONNECTIONS + PATHS, environment)
    assert (settings.kafka.partitions, settings.kafka.prefix) == (12, "provenance")
    assert settings.registry.client_config()["basic.auth.user.info"] == "u:hunter2"
    assert "hunter2" not in repr(settings)
    with pytest.raises(SidecarError, match=r"kafka\.bootstarp: unknown key"):
        parse_settings(PATHS, {"SIDECAR_KAFKA__BOOTSTARP": "x"})


def test_a_file_as_windows_saves_it_with_paths_beside_it(tmp_path):
    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "sidecar.toml").write_text('http.token_file = "token"' + PATHS, "utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path / "sidecar.toml").http.read_token() == "secret"


def test_only_the_rules_are_in_their_digest():
    digest = parse_settings(PATHS).rulebook().digest
    assert parse_settings(CONNECTIONS + PATHS + '[inputs.mine]\ntopic = "t"').rulebook().digest == digest
    assert parse_settings(PATHS + 'link_wait = "300s"').rulebook().digest == digest
    assert parse_settings(PATHS + 'link_wait = "6m"').rulebook().digest != digest


@pytest.mark.slow
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
@given(data=st.data())
def test_any_values_give_settings_that_work_or_an_error_to_act_on(text, data):
    tables = data.draw(altered(tomllib.loads(text), VALUES))
    try:
        settings = parse_settings("\n".join(f"{key} = {toml(value)}" for key, value in tables.items()))
        Reader(settings)
    except SidecarError as error:
        assert str(error).startswith(("settings", "privacy"))
    else:
        assert settings.rulebook().digest


@given(st.sampled_from(TEXTS).map(str.encode).flatmap(damaged))
def test_so_do_any_bytes(tmp_path_factory, content):
    (file := tmp_path_factory.getbasetemp() / "fuzzed.toml").write_bytes(content)
    try:
        assert load_settings(file).rulebook().digest
    except SidecarError as error:
        assert str(file) in str(error)
