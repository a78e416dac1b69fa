import json

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.errors import SidecarError
from tests.runtime.http.test_intake import PATHS, server
from tests.services import free_port

NAMES = ["--id", "routing", "--version", "58"]
RECORD = {"policy_id": "routing", "policy_version": 58, "definition": {"threshold": 0.6}}


def publish(file, content, *options, env=None):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return CliRunner().invoke(cli, ["policy", "publish", str(file), *options], env=env, catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "content", "options", "definition"),
    [
        ("p.json", '{"threshold": 0.6}', NAMES, {"threshold": 0.6}),
        ("P.JSON", "\ufeff" + json.dumps(RECORD), [], {"threshold": 0.6}),
        ("p.json", '{"definition": "strict"}', NAMES, {"definition": "strict"}),
        ("p.json", '{"definition": {}, "limit": 1}', NAMES, {"definition": {}, "limit": 1}),
        ("p.toml", "threshold = 0.6\r\n", NAMES, {"threshold": 0.6}),
        ("p.rego", "package a\r\nallow := true\r\n", NAMES, {"text": "package a\nallow := true\n"}),
    ],
)
def test_a_file_becomes_a_policy(tmp_path, name, content, options, definition):
    with server(token="s3cret") as sink:
        url = f"http://127.0.0.1:{sink.port}"
        result = publish(tmp_path / name, content, *options, "--url", url, env={"SIDECAR_HTTP__TOKEN": "s3cret"})
    [policy] = [item.record for item in sink.items]
    assert (result.exit_code, policy.policy_id, policy.policy_version) == (0, "routing", "58")
    assert policy.definition == definition


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("p.json", "{}", [], "give --id"),
        ("p.json", json.dumps(RECORD), ["--version", "59"], "has policy_version 58"),
        ("p.json", json.dumps(RECORD | {"policy_version": 1.10}), [], "policy_version"),
        ("p.json", "[1]", NAMES, "object"),
        ("p.json", "{", NAMES, "cannot read"),
        ("p.json", '{"a":' * 40 + "1" + "}" * 40, NAMES, "nested"),
        ("p.toml", "a = ", NAMES, "cannot read"),
        ("p.rego", "", NAMES, "empty"),
        ("p.rego", "a".encode("utf-16"), NAMES, "UTF-8"),
        ("p.rego", "a" * (2 << 20), NAMES, "over"),
        ("p.json", "{}", NAMES, "start `sidecar run`"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_not_published_fails_with_the_cause(tmp_path, name, content, options, cause):
    (config := tmp_path / "sidecar.toml").write_text(f'http.listen = "127.0.0.1:{free_port()}"\n{PATHS}')
    with pytest.raises(SidecarError, match=cause):
        publish(tmp_path / name, content, *options, "--config", str(config))
