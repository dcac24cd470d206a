"""A model's arrays or tensors as one vector, and back."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from heli.errors import InvalidValues

Arrays: TypeAlias = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
Model = TypeVar("Model")

_WHOLE_IN_SINGLE_PRECISION = 2**24


def parts_of(arrays: Arrays) -> list[NDArray[np.floating]]:
    """The arrays in one precision, for the native module to join. Most are not copied here."""
    try:
        parts = [_as_array(part) for part in _listed(arrays)]
        precision = np.float32 if all(map(_fits_single_precision, parts)) else np.float64
        parts = [part.astype(precision, casting="same_kind", copy=False) for part in parts]
        return [np.require(np.atleast_1d(part), requirements="A") for part in parts]
    except InvalidValues:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidValues("a vector is an array of real numbers, or a list of those") from error


def unflatten(vector: ArrayLike, shapes: Iterable[Sequence[int]]) -> list[NDArray[Any]]:
    """Cuts a round's mean into arrays of these shapes."""
    vector, shapes = np.asarray(vector), list(shapes)
    ends = np.cumsum([0, *(np.prod(shape, dtype=np.int64) for shape in shapes)])
    if ends[-1] != vector.size:
        raise InvalidValues(f"the shapes hold {ends[-1]} values, and the vector has {vector.size}")
    parts = zip(ends, ends[1:], shapes, strict=False)
    return [vector[start:end].reshape(shape) for start, end, shape in parts]


def unflatten_like(vector: ArrayLike, model: Model) -> Model:
    """A round's mean with the names, shapes, types and devices of `model`.

    `model` is as for `Client.submit`, such as a PyTorch state dict. Whole numbers are rounded.
    Arrays of double precision are views of `vector`.
    """
    likes = _listed(model)
    cuts = unflatten(vector, map(np.shape, likes))
    parts = [_like(values, like) for values, like in zip(cuts, likes, strict=True)]
    if isinstance(model, Mapping):
        return cast(Model, dict(zip(model, parts, strict=True)))
    if _is_list_of_arrays(model):
        return cast(Model, tuple(parts) if isinstance(model, tuple) else parts)
    return cast(Model, parts[0])


def as_type(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The nearest values that `dtype` has. A plain cast would turn a counter of 2.9999 into 2."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        # As a float, the highest 64-bit number rounds up to one that does not fit.
        values = np.clip(np.rint(values), limits.min, np.nextafter(limits.max + 1.0, 0))
    elif dtype == np.bool_:
        values = values > 0.5
    return np.asarray(values).astype(dtype, copy=False)


def _listed(arrays: Any) -> list[Any]:
    if isinstance(arrays, Mapping):
        return list(arrays.values())
    return list(arrays) if _is_list_of_arrays(arrays) else [arrays]


def _is_list_of_arrays(arrays: object) -> bool:
    return isinstance(arrays, list | tuple) and not all(map(np.isscalar, arrays))


def _is_tensor(part: object) -> bool:
    # Whoever has a tensor has imported PyTorch, so this package need not.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(part, torch.Tensor)


def _as_array(part: Any) -> NDArray[Any]:
    if _is_tensor(part):
        # NumPy has no bfloat16, and none of the floats of 8 bits.
        is_narrow = part.is_floating_point() and part.element_size() < 4
        return np.asarray((part.float() if is_narrow else part).numpy(force=True))
    if np.ma.is_masked(part):
        raise InvalidValues("a vector cannot have masked values")
    return np.asarray(part)


def _fits_single_precision(part: NDArray[Any]) -> bool:
    """So that one counter in a state dict does not double the size of all the rest."""
    if np.issubdtype(part.dtype, np.integer):
        most = _WHOLE_IN_SINGLE_PRECISION
        return bool(-most <= int(part.min(initial=0)) and int(part.max(initial=0)) <= most)
    return np.can_cast(part.dtype, np.float32)


def _like(values: NDArray[Any], like: Any) -> Any:
    if not _is_tensor(like):
        return as_type(values, np.asarray(like).dtype)
    if not like.is_floating_point():
        values = as_type(values, _as_array(like.new_empty(0)).dtype)
    return sys.modules["torch"].as_tensor(values, dtype=like.dtype, device=like.device)
