"""The statements that change a new model as its user had, going by what had to be put back."""

from __future__ import annotations

import sys
from typing import Any

from ...bundle.proof import Suspect
from ...explain.put_back import shared, slots
from ...subjects import layers
from ...subjects.description import portable
from ...subjects.description.evidence import structure
from ...subjects.variables import Variable
from .code import Code, is_name
from .source import Inexpressible


def of_globals(cure: list[Suspect], code: Code) -> None:
    for one in cure:
        if one.kind == "keras-setting":
            module, _, setter = shared.SETTINGS[one.name]
            code.lines.append(f"keras.{module}.{setter}({one.saved})")
        elif one.root and one.kind != "closure":
            _refuse_unless_plain(one)
            root = portable.resolve(one.root)
            value = code.of(slots.follow(root, one.path))
            if one.kind == "class-attribute":
                code.lines.append(f"{code.of(root)}.{one.name} = {value}")
                continue
            name = one.name.partition(".")[0].partition("[")[0]
            code.source.need(vars(sys.modules[one.owner]), name)
            code.lines += [f"global {name}", f"{one.name} = {value}"]


def of_layers(cure: list[Suspect], code: Code, parts: dict[str, Any], is_for_loading: bool) -> None:
    for one in (one for one in cure if one.layer is not None and _is_made(one.layer, code, parts)):
        layer = parts[one.layer or ""]
        if one.kind == "trainable" and not one.name:
            code.lines.append(f"{_way_to(one.layer or '', code, parts)}.trainable = {one.saved}")
        elif one.kind == "vocabulary":
            words = code.of([str(word) for word in layer.get_vocabulary()])
            code.lines.append(f"{_way_to(one.layer or '', code, parts)}.set_vocabulary({words})")
        elif one.kind == "late-weight" and code.has(layer) and is_name(one.name):
            name, shape = code.of(layer), Variable(getattr(layer, one.name)).shape
            made = f"{name}.add_weight(name={one.name!r}, shape={shape})"
            code.insert_after(layer, f"{name}.{one.name} = {made}")
        elif one.kind in ("attribute", "variable") and one.path:
            _refuse_unless_plain(one)
            target, value = _way_to(one.layer or "", code, parts), slots.follow(layer, one.path)
            if one.kind == "variable":
                code.lines.append(f"{target}.{one.name}.assign({code.of(Variable(value).read())})")
            elif one.set_in != ["build"] and not one.name.startswith("_"):
                line = f"{target}.{one.name} = {code.of(value)}"
                # What a load cannot do without is needed to build the layer.
                is_early = is_for_loading and code.has(layer) and not code.has(value)
                code.insert_after(layer, line) if is_early else code.lines.append(line)


def _refuse_unless_plain(suspect: Suspect) -> None:
    """Its name goes into the script as it is. Only keys have been quoted in it."""
    if not all(is_item or is_name(key) for is_item, key in suspect.path):
        raise Inexpressible("an attribute's name is no identifier")


def _is_made(key: str, code: Code, parts: dict[str, Any]) -> bool:
    """Whether the script has that layer, or one around it."""
    return any(code.has(part) for at, part in parts.items() if f"{key}/".startswith(f"{at}/"))


def _way_to(key: str, code: Code, parts: dict[str, Any]) -> str:
    layer, outer = parts[key], key.rpartition("/")[0]
    if code.has(layer):
        return code.of(layer)
    parent, start = parts[outer], _way_to(outer, code, parts)
    if layers.is_model(parent) and layer in parent.layers:
        return f"{start}.layers[{parent.layers.index(layer)}]"
    name, *keys = (structure.way_to(parent, layer) or "").split("/")
    if not is_name(name):
        raise Inexpressible("no attribute leads to the layer")
    return f"{start}.{name}" + "".join(f"[{one if one.isdigit() else repr(one)}]" for one in keys)
