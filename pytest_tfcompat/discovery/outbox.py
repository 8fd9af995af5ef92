"""Hands on what a process has found in parts, so that a crash loses only the running test's."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from .findings import ClassFindings, Findings


class Outbox:
    def __init__(self) -> None:
        self._sent_trials: Counter[str] = Counter()
        self._sent_obstacles: set[str] = set()
        self._sent_gaps: set[str] = set()
        self._sent_seconds = 0.0

    def unsent(self, findings: Findings) -> Findings:
        """Return the part of all findings so far that has not arrived yet."""
        classes = [self._unsent_of(class_findings) for class_findings in findings.classes]
        return replace(
            findings,
            classes=[class_findings for class_findings in classes if class_findings.is_used],
            gaps=[gap for gap in findings.gaps if gap not in self._sent_gaps],
            seconds=findings.seconds - self._sent_seconds,
        )

    def note_as_sent(self, part: Findings) -> None:
        self._sent_seconds += part.seconds
        self._sent_gaps.update(part.gaps)
        for class_findings in part.classes:
            self._sent_trials[class_findings.name] += len(class_findings.trials)
            if class_findings.obstacle:
                self._sent_obstacles.add(class_findings.name)

    def _unsent_of(self, class_findings: ClassFindings) -> ClassFindings:
        name = class_findings.name
        obstacle = None if name in self._sent_obstacles else class_findings.obstacle
        trials = class_findings.trials[self._sent_trials[name] :]
        return replace(class_findings, trials=trials, obstacle=obstacle)
