"""Writes the TFLite Model Metadata that MediaPipe Tasks reads: a flatbuffer in the model, and labels in a ZIP after it.

No maintained library writes it without installing a second OpenCV, so the tables of `metadata_schema.fbs` are
serialized here.
"""

import zipfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from firenet_tf.metadata import ModelMetadata
from firenet_tf.utils.files import write_atomically

type Table = dict[str, Any]
"""The leading fields of a schema table, in slot order. The keys are not serialized; None omits a field."""

LABELS_FILE = "labels.txt"
METADATA_ENTRY_NAME = b"TFLITE_METADATA"
FILE_IDENTIFIER = b"M001"
OFFSET_BYTES = 4

# Union tags and enum values of `metadata_schema.fbs`.
FEATURE_PROPERTIES = 1
IMAGE_PROPERTIES = 2
COLOR_SPACE_RGB = 1
COLOR_SPACE_GRAYSCALE = 2
NORMALIZATION_OPTIONS = 1
TENSOR_AXIS_LABELS = 2


def write_litert(path: Path, flatbuffer: bytes, metadata: ModelMetadata) -> Path:
    """Atomically write `flatbuffer` to `path`, with TFLite metadata, labels and `metadata` embedded. Return `path`."""
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(flatbuffer))
    model.buffers.append(schema.BufferT(data=np.frombuffer(_serialize_metadata(metadata), np.uint8)))
    other_entries = [entry for entry in model.metadata or () if entry.name != METADATA_ENTRY_NAME]
    model.metadata = [*other_entries, schema.MetadataT(name=METADATA_ENTRY_NAME, buffer=len(model.buffers) - 1)]
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
        with zipfile.ZipFile(temporary_path, "a") as archive:
            archive.writestr(zipfile.ZipInfo(LABELS_FILE), "".join(f"{label}\n" for label in metadata.labels))
        metadata.append_to(temporary_path)
    return path


def _serialize_metadata(metadata: ModelMetadata) -> bytes:
    subgraph_table: Table = {
        "name": None,
        "description": None,
        "input_tensor_metadata": [_build_input_table(metadata)],
        "output_tensor_metadata": [_build_output_table(metadata)],
    }
    model_table: Table = {
        "name": metadata.name,
        "description": f"A FireNet {metadata.kind} model, trained on {metadata.trained_on}.",
        "version": metadata.version,
        "subgraph_metadata": [subgraph_table],
        "author": "FireNet",
        "license": metadata.licence,
        "associated_files": None,
        "min_parser_version": "1.0.0",
    }
    builder = flatbuffers.Builder()
    builder.Finish(_serialize_value(builder, model_table), FILE_IDENTIFIER)
    return bytes(builder.Output())


def _build_input_table(metadata: ModelMetadata) -> Table:
    # The model normalizes its own input.
    identity_normalization = {"mean": np.zeros(1, np.float32), "std": np.ones(1, np.float32)}
    return {
        "name": "rgb",
        "description": "The whole picture, stretched.",
        "dimension_names": None,
        "content": {"properties_type": IMAGE_PROPERTIES, "properties": {"color_space": COLOR_SPACE_RGB}},
        "process_units": [{"options_type": NORMALIZATION_OPTIONS, "options": identity_normalization}],
        "stats": _build_stats_table(*metadata.input_range),
    }


def _build_output_table(metadata: ModelMetadata) -> Table:
    content: Table
    if metadata.kind == "segmenter":
        content = {"properties_type": IMAGE_PROPERTIES, "properties": {"color_space": COLOR_SPACE_GRAYSCALE}}
    else:
        content = {"properties_type": FEATURE_PROPERTIES, "properties": {}}
    labels_file = {"name": LABELS_FILE, "description": None, "type": TENSOR_AXIS_LABELS}
    return {
        "name": "probabilities",
        "description": "firenet.json has their thresholds.",
        "dimension_names": None,
        "content": content,
        "process_units": None,
        "stats": _build_stats_table(0, 1),
        # The last axis of an instance model's output is not a class axis.
        "associated_files": [] if metadata.kind == "instances" else [labels_file],
    }


def _build_stats_table(min_value: float, max_value: float) -> Table:
    return {"max": np.array([max_value], np.float32), "min": np.array([min_value], np.float32)}


def _serialize_value(builder: flatbuffers.Builder, value: str | np.ndarray | list[Table] | Table) -> int:
    """Write a string, a numeric vector, a vector of tables or a table to `builder`, and return its offset."""
    if isinstance(value, str):
        return builder.CreateString(value, errors="replace")
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_serialize_table(builder, table) for table in value]
        builder.StartVector(OFFSET_BYTES, len(offsets), OFFSET_BYTES)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    return _serialize_table(builder, value)


def _serialize_table(builder: flatbuffers.Builder, table: Table) -> int:
    """Write `table` to `builder` and return its offset. An int field is a one-byte enum or union tag."""
    # FlatBuffers requires child objects to be complete before their parent is started.
    child_offsets = {
        name: _serialize_value(builder, value) for name, value in table.items() if not isinstance(value, int | None)
    }
    builder.StartObject(len(table))
    for slot, (name, value) in enumerate(table.items()):
        if isinstance(value, int):
            builder.PrependUint8Slot(slot, value, 0)
        elif value is not None:
            builder.PrependUOffsetTRelativeSlot(slot, child_offsets[name], 0)
    return builder.EndObject()
