"""Chooses the decoders of an input. Google's Protobuf library is loaded only for an input that needs it."""

from sidecar.intake.formats.messages import Decoder
from sidecar.settings.inputs import InputSettings
from sidecar.settings.registry import RegistrySettings


def for_values(registry: RegistrySettings, own: InputSettings) -> Decoder:
    if own.format == "protobuf":
        return _protobuf(registry, own, is_key=False)
    return Decoder(registry, own.schema_files, bare=own.format == "bare-avro")


def for_keys(registry: RegistrySettings, own: InputSettings) -> Decoder:
    if own.key_format == "protobuf":
        return _protobuf(registry, own, is_key=True)
    return Decoder(registry, () if own.format == "protobuf" else own.schema_files)


def _protobuf(registry: RegistrySettings, own: InputSettings, is_key: bool) -> Decoder:
    from sidecar.intake.formats.protobuf.decoder import ProtobufDecoder

    return ProtobufDecoder(registry, own, is_key)
