"""What is known of a watched run: how far it has come, and an estimate of each point."""

import math
import time
from collections import deque
from pathlib import Path
from threading import RLock
from typing import Literal

from innocap.analysis.trials import Origin
from innocap.errors import StoreError
from innocap.store import Follower, Run, open_run, require_empty
from innocap.store.journal import Entry
from innocap.watch.estimate import RunningEstimate

State = Literal["waiting", "measuring", "finished", "stopped", "died", "unreadable"]

TURN = 0.3
"""Seconds of tallying, after which the newest trials come first again."""
REST_PER_SECOND_EXAMINING = 5
"""Findings are the dear part, and must leave the processor to the run."""
PACE_COMMITS = 200
"""The latest commits, from which the time left is judged."""


class Watcher:
    """Follows the run at a path, which need not exist yet.

    One thread calls `work`. Any may call `look`, and read the attributes while it holds `lock`.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, RLock()
        self.state: State = "waiting"
        self.error = ""
        """Why the run is unreadable."""
        self._follower = Follower(path)
        self._examine_after = 0.0
        self._begin(None)
        self._follow()
        if not self.run:
            try:
                require_empty(path)
            except StoreError:
                open_run(path)  # It says why this is neither a run nor a place for one.

    def look(self) -> None:
        """Take in what has been committed since the last look."""
        with self.lock:
            try:
                self._follow()
            except (StoreError, OSError) as error:
                self.state, self.error = "unreadable", str(error)

    def work(self) -> bool:
        """Bring the estimates one bounded step further, the latest first. False if none is due."""
        with self.lock:
            self.look()
            for index, estimate in self.estimates.items():
                if estimate.outdated:
                    self.estimates[index] = RunningEstimate(estimate.point, estimate.origin)
            estimates = list(reversed(self.estimates.values()))
        deadline, worked = time.monotonic() + TURN, False
        for estimate in estimates:
            if estimate.behind and time.monotonic() < deadline:
                estimate.advance(deadline)
                worked = True
        unexamined = next((each for each in estimates if each.unexamined), None)
        began = time.monotonic()
        if unexamined and (began > self._examine_after or self.state != "measuring"):
            unexamined.examine()
            ended = time.monotonic()
            self._examine_after = ended + REST_PER_SECOND_EXAMINING * (ended - began)
            worked = True
        return worked

    @property
    def may_rest(self) -> bool:
        """Whether a live run should have the processor, although there is work to do."""
        with self.lock:
            return self.state == "measuring" and not any(e.backlog for e in self.estimates.values())

    @property
    def seconds_left(self) -> float | None:
        """The trials that the run still plans, at the pace of its latest."""
        if not (self.run and self.state == "measuring" and len(self._pace) > 1):
            return None
        times, trials = zip(*self._pace, strict=True)
        left = self.run.header.planned - self.run.committed
        return float(max(left, 0) * max(times[-1] - times[0], 0) / sum(trials[:-1]))

    def _begin(self, run: Run | None) -> None:
        self.run = run
        self.estimates: dict[int, RunningEstimate] = {}
        """By point, of those that hold a trial. The one that moved last comes last."""
        self._origin: Origin | None = None
        self._pace: deque[tuple[float, int]] = deque(maxlen=PACE_COMMITS)
        """When the trials of each commit began, in Unix seconds, and how many they were."""

    def _follow(self) -> None:
        follower = self._follower
        commits = follower.update()
        unclosed = follower.run is not None and follower.run.seal is None
        # A run that is moving needs no probe of its lock.
        alive = bool(commits and self.state == "measuring") or (unclosed and follower.has_writer())
        if unclosed and not alive:
            commits += follower.update()  # It may have closed just now.
        if follower.run is not self.run:
            self._begin(follower.run)
        if not (run := self.run):
            self.state = "waiting"
            return
        self._origin = self._origin or Origin.of(run, {})
        for commit in commits:
            self._note(run, self._origin, commit)
        if run.seal is None:
            self.state = "measuring" if alive else "died"
        else:
            self.state = "finished" if run.committed >= run.header.planned else "stopped"

    def _note(self, run: Run, origin: Origin, commit: list[Entry]) -> None:
        if any("resumption" in entry for entry in commit):
            self._pace.clear()
        trials = [entry for entry in commit if entry.get("record", {}).get("kind") == "trial"]
        for index in dict.fromkeys(entry["point"] for entry in trials):
            known = self.estimates.pop(index, None)
            self.estimates[index] = known or RunningEstimate(run.points[index], origin)
        if trials and math.isfinite(began := trials[0]["record"].get("time", math.nan)):
            self._pace.append((began, len(trials)))
