"""What a waiting page has seen of its job, and how soon it should ask again.

The server keeps nothing about its viewers. All of this travels in the poller's URL, and when any of it changes the
poller is replaced by the next one.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from werkzeug.datastructures import MultiDict

from tasks.client import JobView

# (Seconds waited, milliseconds between polls.) A small job should feel immediate, and a long one cost little.
PACES = [(2, 60), (10, 250)]
SLOWEST_PACE_MS = 1000
CROWD_PACE_MS = 600  # with others ahead of it or beside it, a page's polls would only slow them all


def _now() -> int:
    return int(time.time())


@dataclass(frozen=True)
class Poller:
    started: int = field(default_factory=_now)
    pace_ms: int = 0
    version: str = ""
    passes_shown: bool = False  # they are sent once, so that the end of the run does not disturb their reader

    @classmethod
    def from_query(cls, query: MultiDict[str, str]) -> Poller:
        return cls(
            started=query.get("started", 0, type=int),
            pace_ms=query.get("pace", 0, type=int),
            version=query.get("version", ""),
            passes_shown=query.get("passes") == "1",
        )

    def query(self) -> dict[str, int | str]:
        return {
            "started": self.started,
            "pace": self.pace_ms,
            "version": self.version,
            "passes": int(self.passes_shown),
        }

    def after(self, job: JobView) -> Poller:
        """The poller of a page that has been shown `job`."""
        waited = _now() - self.started
        pace_ms = next((pace for seconds, pace in PACES if waited <= seconds), SLOWEST_PACE_MS)
        if job.is_following or (job.place or 0) > 2:
            pace_ms = max(pace_ms, CROWD_PACE_MS)
        return replace(self, pace_ms=pace_ms, version=job.version, passes_shown=job.report is not None)
