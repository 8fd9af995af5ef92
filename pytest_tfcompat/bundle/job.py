"""What a fresh process is asked to do with a bundle, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional, Tuple

from ..findings.kinds import Finding
from .confinement import Confinement
from .description import Description
from .manifest import Artifact, StoredFormat
from .outcome import Outcome
from .ports import Ports


@dataclass(frozen=True)
class FileRequest:
    """The part of a `Request` that the process which reads a user's own file needs."""

    formats: List[StoredFormat]
    #: False if `formats` are the defaults.
    named: bool
    lenient: bool
    method: Optional[str]
    random_outputs: List[str]
    #: Whether another model will be held to it. `ports` then describes the given inputs.
    is_reference: bool = False
    ports: Optional[Ports] = None


@dataclass(frozen=True)
class Job:
    #: verify, scout, convert, read_file, search or script: see `worker.py`.
    task: str
    bundle: str
    artifact: Artifact
    device: str
    require_gpu: bool = False
    keras_flavour: Optional[str] = None
    #: By output. Where not empty, they replace the manifest's.
    rtol: Dict[str, float] = field(default_factory=dict)
    atol: Dict[str, float] = field(default_factory=dict)
    #: What the user's `allow=` names: ids of findings, and parts of the comparison.
    allow: List[str] = field(default_factory=list)
    #: How many logical CPUs the process must have.
    cpus: int = 1
    #: The seconds that the job has.
    timeout: float = 0.0
    #: The variants of the inputs on which earlier runs of this job hung.
    endless: List[str] = field(default_factory=list)
    confinement: Optional[Confinement] = None
    file_request: Optional[FileRequest] = None
    # Only for an experiment: its time limit, the failure to end, and see `formats/switches.py`.
    seconds: Optional[float] = None
    failure: Optional[Outcome] = None
    switched_off: Optional[str] = None
    #: Only for script: its file, and the function of it to call with the folder `bundle`.
    script: Optional[Tuple[str, str]] = None

    @property
    def first_stage(self) -> str:
        return "save" if self.task == "convert" else "load"


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    # Only from read_file: the file's conversions, what it showed as the original, and its layers.
    artifacts: List[Artifact] = field(default_factory=list)
    findings: List[Finding] = field(default_factory=list)
    description: Description = field(default_factory=Description)
    #: Only from search: a `Proof` as JSON.
    proof: Any = None
    #: `Job.endless` of the run that gave this reply.
    endless: List[str] = field(default_factory=list)
    #: How long the job itself took, without the wait for a process.
    seconds: float = 0.0
