"""A shop's .proto files, compiled by the real protoc, and Confluent's serializer to write their messages."""

import functools
import io
import tempfile
from importlib.resources import files
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import proto, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2
from grpc_tools import protoc

from tests.intake.reading import OUTCOME as SENT
from tests.intake.reading import settings_with

SOURCES = {
    "shop/base.proto": """
        syntax = "proto3";
        package shop;
        enum Verdict { VERDICT_UNSPECIFIED = 0; FINE = 1; ESCALATED = 2; }
        enum Queue { option allow_alias = true; GENERAL = 0; SPECIALIST = 1; EXPERT = 1; }
    """,
    "shop/agent.proto": """
        syntax = "proto3";
        package shop;
        import "shop/base.proto";
        message Agent { string name = 1; Queue queue = 2; }
    """,
    "shop/old.proto": """
        syntax = "proto2";
        package shop;
        enum Size { SMALL = 1; LARGE = 2; }
        message Old {
          optional string ticket = 1;
          optional int32 stars = 2 [default = 3];
          optional Size size = 3;
          repeated group Part = 4 { optional int32 n = 5; }
          extensions 100 to 200;
        }
    """,
    "shop/events.proto": """
        syntax = "proto3";
        package shop;
        import "shop/agent.proto";
        import "shop/base.proto";
        import "google/protobuf/any.proto";
        import "google/protobuf/duration.proto";
        import "google/protobuf/struct.proto";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        import "google/type/date.proto";
        message Closed {
          string ticket = 1;
          google.protobuf.Timestamp closedAt = 2;
          bool escalated = 3;
          optional bool checked = 4;
          google.protobuf.BoolValue wrapped = 5;
          oneof result { int32 stars = 6; string excuse = 7; }
          Verdict verdict = 8;
          Agent agent = 9;
          uint64 big_id = 10;
          sint64 debt = 11;
          float score = 12;
          bytes blob = 13;
          map<int32, float> by_rank = 14;
          repeated Closed children = 15;
          google.protobuf.Duration took = 16;
          google.protobuf.Struct extra = 17;
          google.protobuf.Any payload = 18;
          google.type.Date day = 19;
          map<bool, Verdict> by_flag = 20;
          repeated int32 counts = 21;
          reserved 30;
        }
        message Reopened {
          string ticket = 1;
          google.protobuf.Timestamp closedAt = 2;
          string why = 3;
          map<string, string> tags = 4;
          message Again { string ticket = 1; google.protobuf.Timestamp closedAt = 2; bool escalated = 3; }
        }
    """,
    "confluent/type/decimal.proto": """
        syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
    "shop/refund.proto": """
        syntax = "proto3";
        package shop;
        import "confluent/type/decimal.proto";
        message Refund { confluent.type.Decimal amount = 1; }
    """,
}
AT = "closedAt { seconds: 1772357400 }"
CLOSED = f'ticket: "d1" {AT} '
OUTCOME = SENT | {"saw_model_output": False}
FROM_FILES = 'schema_files = ["shop.binpb"]\nmessage_type = "shop.Closed"\n'
FIELDS = {
    "decision_id": '{ body = "ticket" }',
    "event_time": '{ body = "closedAt" }',
    "value": '{ body = "escalated" }',
}


def run_protoc(*words):
    imports = (".", files("grpc_tools") / "_proto", Path(date_pb2.__file__).parents[2])
    assert protoc.main(["protoc", *words, *(f"-I{folder}" for folder in imports)]) == 0


@functools.cache
def descriptor_set(*words):
    with tempfile.TemporaryDirectory() as name:
        for file, text in SOURCES.items():
            Path(name, file).parent.mkdir(parents=True, exist_ok=True)
            Path(name, file).write_text(text)
        run_protoc(f"-I{name}", f"--descriptor_set_out={name}/out", *(words or ["--include_imports", *SOURCES]))
        return Path(name, "out").read_bytes()


@functools.cache
def _pool(compiled):
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString(compiled).file:
        pool.Add(file)
    return pool


def message(text, name="shop.Closed", compiled=None):
    pool = _pool(compiled or descriptor_set())
    return text_format.Parse(text, GetMessageClass(pool.FindMessageTypeByName(name))(), descriptor_pool=pool)


def bare(text, name="shop.Closed"):
    return message(text, name).SerializeToString()


def delimited(*messages):
    out = io.BytesIO()
    for one in messages:
        proto.serialize_length_prefixed(one, out)
    return out.getvalue()


def serialized(registry, one, headers=None, field=MessageField.VALUE, **options):
    options = {key.replace("_", "."): value for key, value in options.items()}
    options["subject.name.strategy"] = topic_subject_name_strategy
    serializer = ProtobufSerializer(type(one), SchemaRegistryClient({"url": registry.url}), options)
    return serializer(one, SerializationContext("closed", field, headers))


def settings_text(own=FROM_FILES, registry=None, **fields):
    lines = [f'registry.url = "{registry.url}"' if registry else "", "[inputs.closed]", 'format = "protobuf"', own]
    lines += ["[[inputs.closed.records]]", 'type = "outcome"', 'path = "support"', 'target = "needed"']
    lines += ['source = "helpdesk"', *(f"{name} = {source}" for name, source in (FIELDS | fields).items())]
    return "\n".join(lines) + "\n"


def settings_in(folder, own=FROM_FILES, registry=None, more="", **fields):
    (folder / "shop.binpb").write_bytes(descriptor_set())
    return settings_with(settings_text(own, registry, **fields) + more, folder / "sidecar.toml")
