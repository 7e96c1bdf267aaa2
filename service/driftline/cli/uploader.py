"""Files to requests, for `send`: in parts, each of which can be retried without counting twice."""

import hashlib
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import sleep
from urllib.parse import quote

import httpx

from driftline.cli.remote import connect, json_of, refusal, unreachable
from driftline.domain.rows import Kind
from driftline.ingest import BadInput, RowError
from driftline.ingest.files import OnProgress, Part, file_parts
from driftline.ingest.formats import UNDATED_HEADER
from driftline.ingest.limits import MAX_ERRORS

_WAITS = (0.5, 1, 2, 4, 8, 15, 30)  # Seconds; together, long enough for a restart.
_RETRIED = frozenset({408, 429, 502, 503, 504})
_FIRST_CONTACT_TRIES = 3  # A service that never answered is more likely absent than restarting.


class UploadFailed(Exception):
    """Ends the upload. What was accepted before it stays."""


class Uploader:
    def __init__(self, url: str, token: str | None, kind: Kind, version: str | None, force: bool) -> None:
        self._url, self._token, self._kind = url, token, kind
        self._reference_options = ({"version": version} if version else {}) | ({"force": "true"} if force else {})
        self._id = uuid.uuid4().hex
        self._parts_sent: Counter[str | None] = Counter()
        self._reached = False
        self.accepted = self.duplicates = 0
        self.models: set[str] = set()
        self.rejected: Counter[Path] = Counter()
        self.undated: Counter[Path] = Counter()
        self.errors: defaultdict[Path, list[RowError]] = defaultdict(list)

    def send(self, files: Sequence[Path], model: str, progress: OnProgress) -> None:
        with connect(self._url, self._token) as client:
            # Only the end of the files shows which part of a reference is its last, so each model's newest waits.
            waiting: dict[str | None, tuple[Path, Part, str]] = {}
            for path, part, key in self._parts(files, model, progress):
                if part.model in waiting:
                    self._send(client, *waiting[part.model])
                if self._kind == "reference":
                    waiting[part.model] = (path, part, key)
                else:
                    self._send(client, path, part, key)
            for held in waiting.values():
                self._send(client, *held, last=True)

    def _parts(self, files: Sequence[Path], model: str, progress: OnProgress) -> Iterator[tuple[Path, Part, str]]:
        for path in files:
            seen: Counter[str] = Counter()
            try:
                for part in file_parts(path, self._kind, model=model, progress=progress):
                    self._refused(path, len(part.errors), part.errors)
                    if len(part.rows):
                        # Numbered, because two parts of one file that are alike are not a retry.
                        seen[digest := hashlib.sha256(part.body).hexdigest()[:32]] += 1
                        yield path, part, f"{digest}-{seen[digest]}"
            except BadInput as error:
                raise UploadFailed(f"{path}: {error}") from None

    def _send(self, client: httpx.Client, path: Path, part: Part, key: str, last: bool = False) -> None:
        method, route, params = "POST", f"/v1/{self._kind}", {}
        if part.model is not None:
            if "/" in part.model or not part.model.strip("."):
                raise UploadFailed(f"the model name {part.model!r} cannot be part of a URL; it may not hold a slash")
            route = f"/v1/models/{quote(part.model)}/{self._kind}"
            self.models.add(part.model)
        if self._kind == "reference":
            self._parts_sent[part.model] += 1
            place = {"upload": self._id, "part": str(self._parts_sent[part.model]), "last": str(last).lower()}
            method, params = "PUT", place | self._reference_options
        headers = {"content-type": part.content_type, "idempotency-key": key}
        request = client.build_request(method, route, params=params, headers=headers, content=part.body)
        response = self._retried(client, request)
        answer = json_of(response)
        if response.status_code not in (200, 422) or "rejected" not in answer:
            hint = " (--force takes it)" if response.status_code == 409 else ""
            raise UploadFailed(f"{path}: {refusal(response)}{hint}")
        self.accepted += answer["accepted"]
        self.duplicates += answer["duplicates"]
        self.undated[path] += int(response.headers.get(UNDATED_HEADER, 0))
        errors = [RowError(part.rows[error["row"] - 1], error["field"], error["detail"]) for error in answer["errors"]]
        self._refused(path, answer["rejected"], errors)

    def _retried(self, client: httpx.Client, request: httpx.Request) -> httpx.Response:
        waits = iter(_WAITS)
        while True:
            wait = next(waits, None)
            try:
                response = client.send(request)
            except httpx.TransportError as error:
                if wait is None or (not self._reached and wait == _WAITS[_FIRST_CONTACT_TRIES - 1]):
                    advice = "start it with `driftline serve`, or give --url. Sending the files again is safe."
                    raise UploadFailed(f"cannot reach {unreachable(client, error)}; {advice}") from None
            else:
                self._reached = True
                if wait is None or response.status_code not in _RETRIED:
                    return response
                asked = response.headers.get("retry-after", "")
                wait = max(wait, min(int(asked), 60)) if asked.isdecimal() else wait
            sleep(wait)

    def _refused(self, path: Path, count: int, errors: list[RowError]) -> None:
        self.rejected[path] += count
        self.errors[path] = sorted(self.errors[path] + errors, key=lambda error: error.row)[:MAX_ERRORS]
