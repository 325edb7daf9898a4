"""An editable view of a float32 LiteRT model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import NDArray

from firenet_tf.utils.typing import FloatArray

type Operator = schema.OperatorT

OMITTED_TENSOR = -1
"""The tensor index of an optional input that is absent."""


class Graph:
    """The main subgraph of a flatbuffer. Tensors are identified by index, and op types by name, such as "CONV_2D"."""

    def __init__(self, flatbuffer: bytes) -> None:
        self._model = flatbuffer_utils.read_model_from_bytearray(bytearray(flatbuffer))
        self._subgraph = self._model.subgraphs[0]

    def to_bytes(self) -> bytes:
        """Serialize the edited model."""
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self._model))

    def find_ops(self, op_type: str) -> list[Operator]:
        """Return the ops of `op_type`, in execution order."""
        return [op for op in self._subgraph.operators if self._get_op_type(op) == op_type]

    def get_single_consumer(self, producer: Operator, op_type: str) -> Operator | None:
        """Return the op that consumes the output of `producer`, if it is of `op_type` and is the output's only use."""
        output = producer.outputs[0]
        consumers = [op for op in self._subgraph.operators if output in op.inputs]
        if len(consumers) != 1 or output in self._subgraph.outputs:
            return None
        return consumers[0] if self._get_op_type(consumers[0]) == op_type else None

    def get_shape(self, tensor_index: int) -> list[int]:
        """Return the static shape of a tensor."""
        return [int(dimension) for dimension in self._subgraph.tensors[tensor_index].shape]

    def get_constant(self, tensor_index: int) -> FloatArray | None:
        """Return the value of a float32 constant, or None for any other tensor and for `OMITTED_TENSOR`."""
        if tensor_index == OMITTED_TENSOR:
            return None
        tensor = self._subgraph.tensors[tensor_index]
        data = self._model.buffers[tensor.buffer].data
        if tensor.type != schema.TensorType.FLOAT32 or data is None:
            return None
        return np.frombuffer(data, np.float32).reshape(tensor.shape)

    def add_constant(self, value: NDArray[Any]) -> int:
        """Add `value` as an int32 constant if it has an integer dtype, else as float32. Return its tensor index."""
        is_integer = value.dtype.kind == "i"
        data = value.astype(np.int32 if is_integer else np.float32).tobytes()
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        tensor_type = schema.TensorType.INT32 if is_integer else schema.TensorType.FLOAT32
        return self._add_tensor(value.shape, b"constant", type=tensor_type, buffer=len(self._model.buffers) - 1)

    def add_intermediate_tensor(self, op: Operator, shape: Sequence[int]) -> int:
        """Add a float32 tensor for an intermediate result of `op`, and return its index.

        It inherits the name of the output of `op`, because quantization selects float layers by tensor name.
        """
        return self._add_tensor(shape, self._subgraph.tensors[op.outputs[0]].name)

    def create_op(self, op_type: str, inputs: Sequence[int], output: int, options: Any = None) -> Operator:
        """Return a new op for `replace_op` to insert. `options` is a schema object such as `Conv2DOptionsT`."""
        options_type = schema.BuiltinOptions.NONE
        if options is not None:
            options_type = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        return schema.OperatorT(
            opcodeIndex=self._register_opcode(op_type),
            inputs=list(inputs),
            outputs=[output],
            builtinOptionsType=options_type,
            builtinOptions=options,
        )

    def replace_op(self, op: Operator, replacements: Sequence[Operator]) -> None:
        """Replace `op` with `replacements` in the execution order. An empty sequence removes it."""
        index = self._subgraph.operators.index(op)
        self._subgraph.operators[index : index + 1] = replacements

    def _get_op_type(self, op: Operator) -> str:
        return str(flatbuffer_utils.opcode_to_name(self._model, op.opcodeIndex))

    def _register_opcode(self, op_type: str) -> int:
        """Return the index of `op_type` in the model's opcode table, appending it if necessary."""
        builtin_code = getattr(schema.BuiltinOperator, op_type)
        opcodes = self._model.operatorCodes
        for index, opcode in enumerate(opcodes):
            if opcode.builtinCode == builtin_code:
                return index
        opcodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=builtin_code, builtinCode=builtin_code))
        return len(opcodes) - 1

    def _add_tensor(self, shape: Sequence[int], name_prefix: bytes, **fields: int) -> int:
        index = len(self._subgraph.tensors)
        self._subgraph.tensors.append(schema.TensorT(list(shape), name=b"%s;%d" % (name_prefix, index), **fields))
        return index
