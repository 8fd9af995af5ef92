"""The base classes of every kind of suspect."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Iterable, Optional

from ..bundle.description import Value
from .cause import Claim

if TYPE_CHECKING:
    from .failure import Failure
    from .lab import Lab
    from .reload.first_load import FirstLoad
    from .reload.originals import LiveModel
    from .reload.trial import Trial
    from .script_edits import ScriptEdits


@dataclass(eq=False)
class Suspect:
    """One thing that may be the cause of a failure.

    A kind that an experiment can try subclasses `LoadSuspect` or `SaveSuspect`. A kind that none
    can try subclasses this, has no instances, and defines only `read_error` or `guess`.

    An instance travels between processes as JSON, so give each field a default, and a type that
    Python 3.7 can evaluate. Hold what the model's own values were only as a `Value`, whose text is
    then kept free of private strings.
    """

    #: For `bundle/records.py`: the key under which the JSON names the subclass.
    JSON_TAG: ClassVar[str] = "suspect"
    #: Suspects of one kind are tried together, and are cleared together under this name.
    kind: ClassVar[str] = ""
    #: Whether its guesses also hold where the two sides are different models. Most causes are about
    #: what saving loses, and would be false of a port or of changed code.
    explains_two_models: ClassVar[bool] = False
    #: Whether it can explain a failure that only a server has.
    explains_serving: ClassVar[bool] = False
    #: Whether its guesses hold for a resumed `fit`, whose model has passed without the callbacks.
    explains_resumed_fit: ClassVar[bool] = False

    #: What it is called; the class or module that it belongs to; and the key of its layer.
    name: str = ""
    owner: str = ""
    layer: Optional[str] = None

    # Without an experiment. Each yields claims, the likeliest first.

    @classmethod
    def read_error(cls, failure: Failure) -> Iterable[Claim]:
        """For an error text that has one reading. The claim is stated, ahead of a cure's."""
        return ()

    @classmethod
    def reasons(cls, failure: Failure) -> Iterable[Claim]:
        """Narrow causes of this kind that the two descriptions show.

        If a suspect of this kind is the cure, the first is proved. Without a cure it is a guess.
        """
        return ()

    @classmethod
    def guess(cls, failure: Failure) -> Iterable[Claim]:
        """For a failure that has no cure. By default the reasons, unless this kind was cleared."""
        return () if failure.is_cleared(cls.kind) else cls.reasons(failure)

    # Once it has ended the failure.

    def explain(self, failure: Failure) -> Claim:
        """Its cause and fix, where none of the kind's `reasons` holds."""
        raise NotImplementedError

    def change(self) -> str:
        """Completes "this failure goes when ..."."""
        return f"{self.name} is put back"

    def layer_keys(self) -> list[str]:
        return [] if self.layer is None else [self.layer]

    def edit_script(self, script: ScriptEdits) -> None:
        """For `repro`: changes a newly built model as the user had changed the original."""


@dataclass(eq=False)
class LoadSuspect(Suspect):
    """Something that a loaded model lacks. A fresh process loads the file with it put back."""

    #: The type of what `record` returns: one that `bundle/records.py` can store.
    recorded_type: ClassVar[Any] = None
    #: Whether `find` must run before any load or call, which could change what it reads.
    is_found_before_loading: ClassVar[bool] = False
    #: Whether it loads the file in another way than users do, and so may spoil what others mend.
    replaces_the_load: ClassVar[bool] = False
    #: Whether it can only end a failure together with another kind.
    needs_other_kinds: ClassVar[bool] = False

    #: Tried last: a change that says little, or Keras's own bookkeeping, which always differs.
    is_far_fetched: bool = False

    @classmethod
    def record(cls, model: LiveModel) -> object:
        """In the caller: what `find` and `put_back` will need, beyond the `Originals`."""
        return None

    @classmethod
    def find(cls, load: FirstLoad) -> Iterable[LoadSuspect]:
        """In the fresh process: each thing of this kind that differs from the original's."""
        raise NotImplementedError

    def put_back(self, trial: Trial) -> None:
        """Tells the trial what to change before, during or after its load."""
        raise NotImplementedError

    def explains_the_others(self) -> bool:
        """Whether it is the cause of what else the cure holds, and so is the one to name."""
        return False


class When(enum.Enum):
    """The rounds in which the `SaveSuspect`s are tried, in order, until one is the cure."""

    #: Only the file is needed, so this also runs for a path.
    RUNNING = enum.auto()
    SAVING = enum.auto()
    #: For a graph format, once `Proof.in_graph` tells whether the unsaved graph fails too.
    TRACED = enum.auto()
    #: After that, once `Lab.failing_part` is known.
    LOCATED = enum.auto()
    #: For a format that loads code, once the search in a fresh process has found no cure.
    RELOADED = enum.auto()


@dataclass(eq=False)
class SaveSuspect(Suspect):
    """Another way to save, trace, convert or run the model. The caller's process tries it."""

    when: ClassVar[When] = When.SAVING

    @classmethod
    def find(cls, lab: Lab) -> Iterable[SaveSuspect]:
        """Those that are worth trying on this failure."""
        raise NotImplementedError

    def ends_failure(self, lab: Lab) -> bool:
        raise NotImplementedError

    @classmethod
    def find_cure(cls, lab: Lab) -> list[Suspect]:
        """By default, the first that ends the failure alone."""
        for suspect in cls.find(lab):
            if suspect.ends_failure(lab):
                return [suspect]
            lab.proof.cleared.append(cls.kind)
        return []


@dataclass(eq=False)
class ChangedValue(LoadSuspect):
    """A suspect that had one value in the original, and has another after loading."""

    saved: Value = field(default_factory=Value)
    loaded: Value = field(default_factory=Value)

    def __post_init__(self) -> None:
        # The whole values stay with the `Originals`, and never travel back.
        self.saved = replace(self.saved, content=None)
        self.loaded = replace(self.loaded, content=None)
