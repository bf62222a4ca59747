"""The overlay: the part of a manifest that a recording cannot see."""

import difflib
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._errors import RecordingError
from ._notation import literal

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

#: These go to the manifest as they are.
PASSED_ON = ("aliases", "in_place", "may_overlap", "effects")
LISTS = ("params", "require", "grid")
KEYS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("types", "let", "args", "in_place", "may_overlap"), dict),
    **dict.fromkeys((*LISTS, "aliases"), (list, str, int)),
    **dict.fromkeys(("function", "effects"), str),
    "any_key": bool,
    "tolerance": (float, int),
}
BUFFER = re.compile(
    r"(?:(?P<access>in|out|inout)\s+)?(?P<element>\w+)\s*"
    r"(?:\*|\[(?P<shape>[^]]*)\]\s*(?:strides\s*\[(?P<strides>[^]]*)\])?\s*(?P<broadcast>broadcast)?)"
    r"\s*(?P<optional>\?)?"
)
SCALARS = re.compile(r"(?:const\s+)?(\w+)")


@dataclass(frozen=True)
class Parameter:
    """As much of a signature's parameter as it takes to put a recorded argument in it."""

    name: str
    text: str
    is_buffer: bool = False
    #: A buffer's element type or a scalar's type. Either may be a variable.
    type: str | None = None
    default: str | None = None
    access: str | None = None
    shape: list[str] | None = None
    strides: list[str] | None = None
    is_broadcast: bool = False
    is_optional: bool = False

    @staticmethod
    def parse(text: str) -> "Parameter":
        name, colon, rest = (part.strip() for part in text.partition(":"))
        if not colon or not name.isidentifier():
            raise ValueError(f"`{text}` is not a parameter such as `x: in f32[n]`")
        if found := BUFFER.fullmatch(rest):
            shape, strides = (_items(found[key]) for key in ("shape", "strides"))
            flags = bool(found["broadcast"]), bool(found["optional"])
            return Parameter(
                name, text, True, found["element"], None, found["access"], shape, strides, *flags
            )
        ty, *default = (part.strip() for part in re.split(r"=(?=(?:[^']*'[^']*')*[^']*$)", rest, maxsplit=1))
        scalar = SCALARS.fullmatch(ty)
        if scalar is None and not ty.startswith("'"):
            raise ValueError(f"`{text}` has no type that a Triton argument can have")
        return Parameter(name, text, False, scalar[1] if scalar else None, default[0] if default else None)

    @property
    def is_open(self) -> bool:
        """Whether its shape starts with `...`."""
        return bool(self.shape and self.shape[0].startswith("..."))

    @property
    def symbols(self) -> list[str]:
        return [item for item in [*(self.shape or ()), *(self.strides or ())] if item.isidentifier()]


def _items(text: str | None) -> list[str] | None:
    if text is None:
        return None
    items, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


@dataclass
class Entry:
    """One `[kernel.NAME]`. With no overlay it is empty."""

    name: str
    function: str
    #: How errors begin.
    origin: str
    params: list[Parameter] | None = None
    types: dict[str, Any] = field(default_factory=dict)
    lets: dict[str, str] = field(default_factory=dict)
    args: dict[str, str] = field(default_factory=dict)
    require: list[str] = field(default_factory=list)
    grid: list[str] = field(default_factory=list)
    any_key: bool = False
    tolerance: float | None = None
    passed_on: dict[str, Any] = field(default_factory=dict)

    def error(self, problem: str) -> RecordingError:
        return RecordingError(f"{self.origin}: {problem}")


@dataclass
class Overlay:
    path: Path | None = None
    #: The package's `name` and `version`.
    titles: dict[str, Any] = field(default_factory=dict)
    #: By the name of the Triton function.
    entries: dict[str, Entry] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> "Overlay":
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise RecordingError(f"cannot read the overlay {path}: {error}") from None
        _check_keys(document, {"name": str, "version": str, "kernel": dict}, str(path))
        tables = document.pop("kernel", {})
        overlay = Overlay(path, document)
        for name, table in tables.items():
            entry = _entry(name, table, f"{path}: kernel `{name}`")
            if overlay.entries.setdefault(entry.function, entry) is not entry:
                raise entry.error(f"another kernel is also made from the function `{entry.function}`")
        return overlay


def _check_keys(table: object, known: dict[str, Any], origin: str) -> None:
    if not isinstance(table, dict):
        raise RecordingError(f"{origin}: found {table!r}, but wanted a table")
    for key, value in table.items():
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            advice = f"did you mean `{near[0]}`?" if near else f"an overlay takes {', '.join(sorted(known))}"
            raise RecordingError(f"{origin}: unknown key `{key}`; {advice}")
        if not isinstance(value, known[key]):
            raise RecordingError(f"{origin}: `{key}` cannot be {value!r}")


def _entry(name: str, table: Any, origin: str) -> Entry:
    _check_keys(table, KEYS, origin)
    entry = Entry(name, table.get("function", name), origin, types=table.get("types", {}))

    def expression(key: str, value: object) -> str:
        if not isinstance(value, str | int | float):
            raise entry.error(f"`{key}` takes expressions, and not {value!r}")
        return value.strip() if isinstance(value, str) else literal(value)

    params, entry.require, entry.grid = (
        [expression(key, item) for item in listed(table.get(key, []))] for key in LISTS
    )
    entry.lets, entry.args = (
        {name: expression(key, value) for name, value in table.get(key, {}).items()}
        for key in ("let", "args")
    )
    try:
        entry.params = [Parameter.parse(text) for text in params] if "params" in table else None
    except ValueError as error:
        raise entry.error(str(error)) from None
    if len(entry.grid) > 3:
        raise entry.error(f"`grid` has {len(entry.grid)} axes, but a launch has at most 3")
    entry.any_key, entry.tolerance = table.get("any_key", False), table.get("tolerance")
    entry.passed_on = {key: table[key] for key in PASSED_ON if key in table}
    return entry


def listed(value: Any) -> list[Any]:
    """A lone value is a list of one."""
    return value if isinstance(value, list) else [value]
