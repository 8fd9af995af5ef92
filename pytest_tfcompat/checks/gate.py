"""`top1`, `labels` and `interface_only`: what a quantised or retrained model is held to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Mapping

import numpy as np

from .. import options, spelling
from ..bundle import observation, tree
from ..bundle.folder import Bundle
from ..bundle.manifest import LABELS, Agreement
from ..bundle.observation import FIRST, Observation
from ..bundle.ports import tensor_paths
from ..bundle.tree import Tree
from ..compare import accuracy, top_class
from ..pipeline.request import Request
from ..probes import output_paths
from ..results import UsageError
from ..subjects import inputs

#: Such a model has other weights by design, and is good only for inputs like the user's.
_LEFT_OUT = ["weights", "variants"]
#: These findings are about how much the reference's values prove.
_ABOUT_VALUES = ["ignores-inputs", "nan-output", "other-keras", "weak-inputs"]


@dataclass(frozen=True)
class Gate:
    agreement: Agreement
    #: As the user gave them. True takes them from the dataset.
    labels: Tree = None

    @classmethod
    def parse(
        cls, top1: object, labels: Tree, max_drop: object, interface_only: object
    ) -> Gate | None:
        """Returns None if none of the options is given, or raises `UsageError`."""
        name = spelling.name
        if interface_only not in (None, True, False):
            raise UsageError(f"interface_only: expected True or False, got {interface_only!r}")
        if max_drop is not None and labels is None:
            raise UsageError(f"{name('max_drop')} needs {name('labels')}")
        if top1 is None and labels is None:
            return cls(Agreement()) if interface_only else None
        if interface_only:
            others = f"{name('top1')} or {name('labels')}, which check the interface too"
            raise UsageError(f"{name('interface_only')} cannot go with {others}")

        share, drop = None, None
        if top1 is not None:
            share = options.share(top1, name("top1"))
            if not share:
                raise UsageError(f"{name('top1')}: with a share of 0, any model would pass")
        if labels is not None:
            drop = options.share(0.0 if max_drop is None else max_drop, name("max_drop"))
        return cls(Agreement(share, drop), labels)

    def request_for(self, request: Request, given: Tree) -> Request:
        """Leaves out what such a model need not keep, and refuses options that contradict it."""
        if request.targets is not None:
            problem = "compares gradients, which a quantised or retrained model does not keep"
            raise UsageError(f"{spelling.name('targets')} {problem}")
        if self.agreement != Agreement():
            if given is None or inputs.holds_specs(given):
                problem = "classes say nothing on generated inputs"
                raise UsageError(f"{problem}: {spelling.to_give_inputs()}")
            return replace(request, allow=[*request.allow, *_LEFT_OUT])
        if request.rtol or request.atol:
            raise UsageError(f"{spelling.name('interface_only')} takes no tolerance")
        return replace(request, allow=[*request.allow, *_LEFT_OUT, *_ABOUT_VALUES])

    def write(self, bundle: Bundle, given: Tree, request: Request) -> None:
        """Adds the gate to a bundle that holds the reference's record."""
        if self.agreement.top1 and not (request.rtol or request.atol):
            _refuse_outputs_without_classes(bundle)
        if self.agreement.max_drop is not None:
            bundle.write(LABELS, self._classes_by_path(bundle, given, request.batches))
        bundle.update_manifest(agreement=self.agreement)

    def _classes_by_path(self, bundle: Bundle, given: Tree, batches: int) -> dict[str, np.ndarray]:
        recorded = Observation.read(bundle)
        answers = _given_answers(recorded)
        batches_of_labels = [self.labels]
        if self.labels is True:
            batches_of_labels = [labels for _, labels, _ in inputs.unpack_batches(given, batches)]

        arrays_by_path: dict[str, list[np.ndarray]] = {}
        for labels in batches_of_labels:
            for path, array in _by_path(labels, recorded, bundle).items():
                arrays_by_path.setdefault(path, []).append(array)
        classes = {}
        for path, arrays in arrays_by_path.items():
            max_drop = self.agreement.max_drop or 0.0
            classes[path] = accuracy.true_classes(np.concatenate(arrays), answers, path, max_drop)
        return classes


def _given_answers(recorded: Observation) -> list[Tree]:
    """The reference's outputs for each of the user's batches."""
    return [recorded.outputs[name] for name in recorded.outputs if observation.is_given(name)]


def _refuse_outputs_without_classes(bundle: Bundle) -> None:
    answers = [dict(tree.leaves(outputs)) for outputs in _given_answers(Observation.read(bundle))]
    for path, leaf in answers[0].items():
        if not isinstance(leaf, np.ndarray):
            continue
        if top_class.shows_no_classes([answer[path] for answer in answers]):
            output = f"the output {path!r}" if path else "the output"
            problem = f"the reference puts all of your rows in one class, in {output}"
            remedy = f"give rows of both, or {spelling.name('rtol')} if it is no class"
            raise UsageError(f"{spelling.name('top1')}: {problem}; {remedy}")


def _by_path(labels: Tree, recorded: Observation, bundle: Bundle) -> dict[str, np.ndarray]:
    """Files one batch's labels under the paths of the outputs that they are for."""
    origin, outputs = spelling.name("labels"), recorded.outputs[FIRST]
    labels, paths = inputs.plain(labels, origin), tensor_paths(outputs)
    if isinstance(labels, Mapping):
        names = [str(name) for name in labels]
        paths = output_paths.resolve(names, bundle.manifest.output_names, outputs, origin)
        arrays = list(labels.values())
    elif isinstance(labels, (list, tuple)):
        arrays = list(labels)
    else:
        arrays = [labels]

    if not all(isinstance(array, np.ndarray) and array.ndim for array in arrays):
        raise UsageError(f"{origin}: expected an array with a class for each row")
    if len(arrays) != len(paths) or not set(paths) <= set(tensor_paths(outputs)):
        listed = ", ".join(map(repr, tensor_paths(outputs)))
        raise UsageError(f"{origin}: name the output that they are for, one of {listed}")
    return dict(zip(paths, arrays))
