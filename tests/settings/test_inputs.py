import pytest

from sidecar.errors import SidecarError
from sidecar.settings import parse_settings
from tests.intake.reading import settings_with
from tests.intake.test_inputs import outcomes
from tests.manual import blocks

SCORED = blocks("docs/how-to/inputs.md", "toml")[0]


def test_several_inputs_may_share_a_topic_or_route():
    settings = settings_with('[inputs]\na = { topic = "t", route = "/r" }\nb = { topic = "t" }\nc = {}')
    assert (settings.input_topics(), settings.input_routes()) == ({"t": ["a", "b"]}, {"/r": ["a"]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{ body = "txn.id" }', '"txn.id"', "records.0: decision_id cannot be a constant"),
        ('{ body = "risk" }', '"risk"', "score"),
        ('{ body = "at" }', '"at"', "event_time"),
        ('{ body = "risk" }', '{ bdoy = "risk" }', "score.bdoy: unknown key"),
        ('{ body = "risk" }', '{ body = "risk", header = "r" }', "exactly one of"),
        ('{ body = "risk" }', '{ body = "the-risk" }', "needs quotes"),
        ('{ body = "risk" }', '{ body = "round(risk)" }', r"no JMESPath function round\(\)"),
        ('{ body = "risk" }', '{ row = "risk" }', "need each"),
        ('{ body = "risk" }', '{ meta = "revision" }', "no meta 'revision'"),
        ('{ body = "risk" }', '{ header = "Authorization" }', "credentials"),
        ('{ body = "risk" }', '{ body = "risk", otherwise = 0 }', "goes with values"),
        ("score =", "socre =", "records.0.socre: unknown key"),
        ("score =", "selected =", "recommendation has no selected"),
        ('model = "fraud"', "", "needs model"),
        ('path = "payments"', 'path = "paymnets"', "inputs.scored: there is no path 'paymnets'"),
        ('type = "decision"', 'type = "erasure"', "records.1.type"),
        ('{ body = "env", one_of = ["prod"] }', '"env == prod"', "write it as a table"),
        ('topic = "fraud.scored"', 'topic = "provenance.labels"', "sidecar's own"),
        ('topic = "fraud.scored"', 'route = "/metrics"', "sidecar's own"),
        ('topic = "fraud.scored"', 'format = "bare-avro"', "exactly one file"),
        ('topic = "fraud.scored"', 'bundle = "b"', "goes with the format opa"),
        ('topic = "fraud.scored"', 'time_format = "dd/MM/yyyy"', "strptime codes"),
        ('topic = "fraud.scored"', 'time_format = "%d/%M/%Y"', "strptime codes"),
        ('topic = "fraud.scored"', 'time_format = "%d/%m/%Y %I:%M"', "strptime codes"),
    ],
)
def test_a_mistake_in_a_mapping_stops_the_start(old, new, message):
    with pytest.raises(SidecarError, match=message):
        parse_settings(SCORED.replace(old, new, 1))


def test_an_outcome_must_name_a_declared_target_and_source():
    with pytest.raises(SidecarError, match="the source 'billnig' is not declared"):
        parse_settings(
            blocks("docs/how-to/integrations/sagemaker.md", "toml")[0].replace('e = "billing"', 'e = "billnig"')
        )
    with pytest.raises(SidecarError, match="has no target 'gone'"):
        parse_settings(blocks("docs/how-to/integrations/sagemaker.md", "toml")[0].replace('t = "left"', 't = "gone"'))
    assert outcomes().inputs["mine"].mappings()[0].type == "outcome"
