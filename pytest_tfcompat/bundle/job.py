"""What a fresh process is asked to do with a bundle, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional, Tuple

from ..findings.kinds import Finding
from ..spelling import Dialect
from .confinement import Confinement
from .description import Description
from .manifest import Artifact, StoredFormat
from .outcome import Outcome
from .ports import Ports


@dataclass(frozen=True)
class FileRequest:
    """The part of a `Request` that the process which reads a user's own file needs."""

    #: The formats to convert the file to.
    formats: List[StoredFormat]
    #: Whether the user named those formats. False if they are the defaults.
    named: bool
    lenient: bool
    method: Optional[str]
    random_outputs: List[str]
    #: Whether another model will be compared with the file.
    is_reference: bool = False
    #: For such a reference: what the given inputs are called.
    ports: Optional[Ports] = None


@dataclass(frozen=True)
class Job:
    """One task for a fresh process, on one artifact of a bundle."""

    #: verify, scout, convert, read_file, try_load, search or script. `worker.py` runs them.
    task: str
    #: The path of the bundle's folder.
    bundle: str
    artifact: Artifact
    #: The device to load on.
    device: str
    #: Whether a missing GPU fails the job, and does not just skip it.
    require_gpu: bool = False
    #: The Keras to load with. None stands for whichever the interpreter has.
    keras_flavour: Optional[str] = None
    #: The tolerances by output. Where they are not empty, they replace the manifest's.
    rtol: Dict[str, float] = field(default_factory=dict)
    atol: Dict[str, float] = field(default_factory=dict)
    #: What the user's `allow=` names: ids of findings, and parts of the comparison.
    allow: List[str] = field(default_factory=list)
    #: Whether to load without the task's own seeds, and the global one for TensorFlow if so.
    is_unseeded: bool = False
    tensorflow_seed: Optional[int] = None
    #: How many logical CPUs the process must have.
    cpus: int = 1
    #: How many seconds the job may take.
    timeout: float = 0.0
    #: The variants of the inputs on which earlier runs of this job hung.
    endless: List[str] = field(default_factory=list)
    #: What the project's code may do, in a check that discovery has started.
    confinement: Optional[Confinement] = None
    #: Whether its process may make later checks' loads too. See `isolation/kept.py`.
    shares_child: bool = False
    #: The modules that may define the ops of a user's file. See `formats/op_libraries.py`.
    imports: List[str] = field(default_factory=list)
    #: How the job's messages spell options.
    dialect: Dialect = Dialect.ARGUMENTS
    #: For read_file: what to do with the user's file.
    file_request: Optional[FileRequest] = None
    #: For search: its time limit, and the failure that its experiments try to end.
    seconds: Optional[float] = None
    failure: Optional[Outcome] = None
    #: For an experiment: what to switch off in the runtime. See `formats/switches.py`.
    switched_off: Optional[str] = None
    #: For try_load: the name of what to change in a copy of the file. See `formats/repairs.py`.
    repair: Optional[str] = None
    #: For script: the script's file, and the function in it to call with the folder `bundle`.
    script: Optional[Tuple[str, str]] = None

    @property
    def watched_packages(self) -> list[str]:
        """Those of discovery's top-level packages from which the artifact needs a module."""
        watched = self.confinement.packages if self.confinement else []
        needed = {name.partition(".")[0] for name in self.artifact.module_names}
        return sorted(needed & {name.partition(".")[0] for name in watched})

    @property
    def first_stage(self) -> str:
        """The stage at which the job fails if it gets no further than its start."""
        return "save" if self.task == "convert" else "load"


@dataclass(frozen=True)
class Reply:
    """A fresh process's answer to a `Job`."""

    outcome: Outcome
    #: From read_file: the conversions of the user's file.
    artifacts: List[Artifact] = field(default_factory=list)
    #: From read_file: what was found while the file was recorded as the original.
    findings: List[Finding] = field(default_factory=list)
    #: From read_file: the layers of the file's model.
    description: Description = field(default_factory=Description)
    #: From search: a `Proof` as JSON.
    proof: Any = None
    #: The `Job.endless` of the run that gave this reply.
    endless: List[str] = field(default_factory=list)
    #: For `Job.shares_child`: whether the process is as good as fresh.
    left_no_trace: bool = False
    #: For the same: whether it has imported more than its `watched_packages` bring in themselves.
    imported_beyond_packages: bool = False
    #: How long the job itself took, without the wait for a process.
    seconds: float = 0.0
