"""An open cassette: it hands each execution its recordings, and stores those that come back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.locking import sole_writer
from caseflip._replay import Mode, storage
from caseflip._replay.journal import Journal, playable, with_journal
from caseflip._replay.patches import patches
from caseflip._replay.recordings import CaseRecordings


class Session:
    def __init__(self, path: Path, recordings: storage.Recordings, journal: Journal | None) -> None:
        self._path = path
        self._recordings = recordings
        self._journal = journal

    def recordings(self, case_id: str, repeat: int, scoring_only: bool = False) -> CaseRecordings:
        mode = self._journal.mode if self._journal else "replay"
        recorded = playable(self._recordings.get((case_id, repeat), []), mode)
        return CaseRecordings(str(self._path), case_id, repeat, scoring_only, recorded, self._journal)

    def keep(self, recordings: CaseRecordings) -> None:
        if self._journal:
            self._journal.add_finished(
                recordings.case_id, recordings.repeat, recordings.made, recordings.scoring_only, recordings.left_waiting
            )


@contextmanager
def open_session(path: Path, mode: Mode) -> Iterator[Session]:
    # Resolved now, since a node may change the working folder.
    whole = Path(os.path.realpath(path))
    partial = Path(f"{whole}.partial")
    if mode == "replay":
        if not (os.path.exists(path) or os.path.exists(partial)):
            raise EvalError(f'There is no cassette {path}. Record it first: mode="record", or --record.')
        recordings = with_journal(storage.read(path), partial)
        with patches.held():
            yield Session(path, recordings, None)
        return
    with sole_writer(path, "recording to"), patches.held():
        recordings = storage.read(path)
        if partial.exists():
            recordings = _settle(whole, recordings, partial)
        journal = Journal(partial, mode)
        journal.start()
        try:
            yield Session(path, recordings, journal)
        except BaseException:
            # The first error is the one to tell. The journal stays, for the next run to take up.
            with suppress(EvalError):
                _settle(whole, recordings, partial)
            raise
        _settle(whole, recordings, partial)
        if not whole.exists():
            storage.write(whole, {})


def _settle(path: Path, recordings: storage.Recordings, partial: Path) -> storage.Recordings:
    merged = with_journal(recordings, partial)
    if merged != recordings:
        storage.write(path, merged)
    partial.unlink(missing_ok=True)
    return merged
