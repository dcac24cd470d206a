"""A model's arrays, as Flower's messages carry them."""

import io
from typing import Any, TypeAlias

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict
from numpy.lib import format as npy
from numpy.typing import NDArray

from heli import InvalidValues, unflatten
from heli._arrays import as_type

Model: TypeAlias = dict[str, NDArray[Any]]


def model_in(content: RecordDict) -> Model:
    """The arrays of a message's one array record, in order. They are views of its bytes."""
    records = list(content.array_records.values())
    if len(records) != 1:
        raise InvalidValues(f"a message must have one array record, and this has {len(records)}")
    return {key: view(array) for key, array in records[0].items()}


def view(array: Array) -> NDArray[Any]:
    """`Array.numpy` would copy a model twice, which costs a tenth as much as encrypting it."""
    stream = io.BytesIO(array.data)
    if npy.read_magic(stream) != (1, 0):
        return array.numpy()
    shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
    values = np.frombuffer(array.data, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if is_fortran else "C")


def size_of(model: Model) -> int:
    return sum(array.size for array in model.values())


def write_difference(trained: Model, given: Model, out: NDArray[np.floating]) -> None:
    """Writes `trained - given` into `out`, in the order of `given`."""
    shapes = {key: array.shape for key, array in given.items()}
    if {key: array.shape for key, array in trained.items()} != shapes:
        raise InvalidValues("the reply's arrays must have the names and shapes of the server's")
    for key, part in zip(given, unflatten(out, shapes.values()), strict=True):
        # Whole numbers must not wrap round, and halves must not overflow.
        precision = np.result_type(trained[key], given[key], np.float32)
        np.subtract(trained[key], given[key], out=part, dtype=precision)


def with_difference(given: Model, difference: NDArray[np.floating]) -> ArrayRecord:
    """The model `given + difference`, with the names, shapes and types of `given`."""
    parts = unflatten(difference, [array.shape for array in given.values()])
    moved = zip(given.items(), parts, strict=True)
    return ArrayRecord({key: _as_type(array + part, array.dtype) for (key, array), part in moved})


def with_types_of(model: ArrayRecord, arrays: ArrayRecord) -> ArrayRecord:
    """`arrays`, with the types that they have in `model`. Strategies turn counters to floats."""
    typed = ArrayRecord(dict(arrays))
    for key in arrays.keys() & model.keys():
        if arrays[key].dtype != model[key].dtype:
            typed[key] = _as_type(view(arrays[key]), np.dtype(model[key].dtype))
    return typed


def _as_type(values: NDArray[Any], dtype: np.dtype[Any]) -> Array:
    return Array(as_type(values, dtype))
