"""Launches that are described instead of run, for a machine with no GPU."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from triton.compiler import ASTSource
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction, create_function_from_signature

from ._errors import RecordingError
from ._formula import outcomes
from ._launch import Launch
from ._notation import DTYPES, size_of
from ._observe import backend, bind, from_source, named_leaves
from ._trace import Tracer, Wrapper

#: Triton specializes these as it would any usual value of the type.
SAMPLES: dict[str, Any] = {"i32": 2**20, "i64": 2**40, "f32": 0.5, "bool": True}


@dataclasses.dataclass(frozen=True)
class _Element:
    """A type, with what Triton asks of PyTorch's."""

    name: str
    itemsize: int
    is_floating_point: bool

    def __str__(self) -> str:
        return self.name


# Triton remembers a type by the object, so each must live for good.
ELEMENTS = {ours: _Element(theirs, size_of(ours), "f" in ours) for theirs, ours in DTYPES.items()}


class Tensor:
    """A tensor with no memory, for `Recording.declare`.

    `dtype` is as in a signature, such as `"f16"`. `strides` count elements and are dense by default. `offset`
    is how many elements it lies past an aligned address.
    """

    def __init__(
        self,
        dtype: str,
        shape: Sequence[int] | None = None,
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> None:
        if dtype not in ELEMENTS:
            raise RecordingError(f"`{dtype}` is not an element type; those are {', '.join(ELEMENTS)}")
        if strides is not None and len(strides) != len(shape or ()):
            raise RecordingError(f"the strides {list(strides)} do not suit the shape {shape}")
        self.dtype = ELEMENTS[dtype]
        self.shape = None if shape is None else tuple(shape)
        dense = (math.prod((shape or ())[axis + 1 :]) for axis in range(len(shape or ())))
        self._strides, self._offset = tuple(dense if strides is None else strides), offset

    def data_ptr(self) -> int:
        return self._offset * self.dtype.itemsize

    def stride(self, axis: int | None = None) -> Any:
        return self._strides if axis is None else self._strides[axis]

    def numel(self) -> int:
        return math.prod(self.shape or ())

    def zero_(self) -> "Tensor":
        """Lets a config's `pre_hook` run."""
        return self


def declare(
    kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, config: Any, capability: int
) -> Launch:
    function = kernel
    while isinstance(function, Autotuner | Heuristics):
        function = function.fn
    if not isinstance(function, JITFunction) or function.is_gluon():
        raise RecordingError(f"{kernel!r} is not a Triton kernel")
    if len(args) > len(function.params):
        raise RecordingError(f"`{function.__name__}` has {len(function.params)} parameters, not {len(args)}")
    given = dict(zip(function.arg_names, args, strict=False)) | kwargs
    runtime = [param.name for param in function.params if not param.is_constexpr]
    unknown = {
        name: SAMPLES[value]
        for name in runtime
        if isinstance(value := given.get(name), str) and value in SAMPLES
    }
    pointers = {
        name: Tensor(value[:-1])
        for name in runtime
        if isinstance(value := given.get(name), str) and value.endswith("*")
    }
    given |= unknown | pointers
    chosen = set(given)
    wrappers = _apply_wrappers(kernel, given, len(args), config)
    try:
        launch, values = _specialize(function, given, capability)
    except (TypeError, KeyError, ValueError) as error:
        raise RecordingError(f"cannot declare `{function.__name__}`: {error}") from error
    launch.omitted = values.keys() - given.keys()
    tracer = Tracer(launch, values, given)
    tracer.add_wrappers(wrappers)
    for name, formula in launch.heuristics.items():
        is_guessed = isinstance(formula, str) or outcomes(formula) is None
        if unknown and is_guessed and name in function.arg_names and name not in chosen | set(runtime):
            raise RecordingError(
                f"`{name}` of `{function.__name__}` depends on the arguments, so declare its value"
            )
    if callable(grid):
        tracer.add_grid(grid, {})
    if grid is not None and not unknown:
        launch.grid = (*(grid(values) if callable(grid) else grid), 1, 1)[:3]
    for name, (path, _) in named_leaves(function, values).items():
        if function.arg_names[path[0]] in unknown:
            launch.arguments[name] = dataclasses.replace(launch.arguments[name], value=None)
    return launch


def _apply_wrappers(kernel: Any, given: dict[str, Any], positional: int, config: Any) -> list[Wrapper]:
    """Adds to `given` what each autotuner and heuristic would."""
    wrappers = []
    while not isinstance(kernel, JITFunction):
        names, chosen = list(given), None
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                given[name] = given[name] if name in given else heuristic(dict(given))
        else:
            chosen, candidates = config, kernel.configs
            if chosen is None and kernel.early_config_prune and len(candidates) > 1:
                first, rest = (
                    {name: given[name] for name in part} for part in (names[:positional], names[positional:])
                )
                candidates = list(kernel.early_config_prune(candidates, first, **rest))
            if chosen is None and not candidates:
                raise RecordingError(f"`early_config_prune` leaves no config for `{kernel.base_fn.__name__}`")
            chosen = chosen or candidates[0]
            given |= chosen.all_kwargs()
            if chosen.pre_hook:
                chosen.pre_hook(dict(given))
        wrappers.append(Wrapper(kernel, positional, tuple(names[positional:]), chosen))
        kernel = kernel.fn
    return wrappers


def _specialize(function: Any, given: dict[str, Any], capability: int) -> tuple[Launch, dict[str, Any]]:
    """What `JITFunction.run` does before it compiles, with no driver."""
    compiler, given = backend(capability), {"debug": bool(function.debug)} | given
    bound, specialization, extra = create_function_from_signature(
        function.signature, function.params, compiler
    )(**given)
    options, signature, constants, attrs = function._pack_args(compiler, given, bound, specialization, extra)
    values = bind(function, (), given)
    return from_source(
        ASTSource(function, signature, constants, attrs), values, vars(options), capability
    ), values
