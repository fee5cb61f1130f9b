"""Reads the feature kinds in a TensorFlow Metadata schema."""

from headwater import storage
from headwater.dataset.manifest import Kind
from headwater.errors import UsageError

SCHEMA_FILE = "schema.pbtxt"  # Its name in a Schema artifact.


def kinds_by_type() -> dict[int, Kind]:
    from tensorflow_metadata.proto.v0 import schema_pb2

    return {schema_pb2.INT: "int64", schema_pb2.FLOAT: "float", schema_pb2.BYTES: "bytes"}


def read_kinds(uri: str | None) -> dict[str, Kind]:
    """From a schema.pbtxt, or a folder that holds one. Features that never had a value are left out."""
    if not uri:
        return {}
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    uri = storage.normalize(uri)
    text = storage.read_whole(uri) or storage.read_whole(storage.join(uri, SCHEMA_FILE))
    if text is None:
        raise UsageError(f"There is no schema at {uri}.")
    try:
        schema = text_format.Parse(text, schema_pb2.Schema(), allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise UsageError(f"{uri} is not a schema in protobuf's text format: {error}") from None
    kinds = kinds_by_type()
    # TFDV calls a feature without values BYTES, and gives it a presence with no minimum.
    return {
        feature.name: kinds[feature.type]
        for feature in schema.feature
        if feature.type in kinds
        and not (
            feature.type == schema_pb2.BYTES
            and feature.presence.HasField("min_count")
            and not feature.presence.min_count
        )
    }
