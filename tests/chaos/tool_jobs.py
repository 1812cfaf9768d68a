"""Build tools that put and get through any replica. No reply may be one that fails a build."""

import hashlib
from collections import defaultdict

from chaos.jobs import RECENT_KEYS, Job
from chaos.ledger import Artifact, Ledger, job_of, make_key, payload_of
from chaos.sites import Site
from chaos.transfers import checked_get
from harness.build_tools import TOOLS, ToolClient, key_for
from harness.payloads import KIB
from harness.protobuf import encode_field
from harness.web import UnfinishedRequest

TOOL_JOB_COUNT = 4
REWRITING_TOOLS = ["turbo", "ccache", "http", "bazel"]

# What a put that was not stored may be told. The other tools take only 200 calmly.
_CALM_REFUSALS = {"nx": {403, 409}, "http": {403, 413, 503}}


def _expect_calm(ledger: Ledger, is_calm: bool, call: str, status: int):
    if not is_calm:
        ledger.violate("failed build", f"{call} got {status}")


def _client_of(site: Site, artifact: Artifact, replica: int) -> ToolClient:
    token = site.token_of(job_of(artifact.name))
    return ToolClient(site.replicas[replica].url, artifact.tool, token)


def _is_hit(ledger: Ledger, client: ToolClient, key: str, expected: bytes) -> bool:
    status = checked_get(ledger, key, client.url + key, client.headers, expected)
    _expect_calm(ledger, status in (200, 404), f"GET {client.url}{key}", status)
    return status == 200


def get_artifact(site: Site, ledger: Ledger, artifact: Artifact, replica: int) -> bool:
    client = _client_of(site, artifact, replica)
    return _is_hit(ledger, client, artifact.key, payload_of(artifact.name))


def _action_result(blob: Artifact) -> tuple[str, bytes]:
    """The key and the bytes of a result of Bazel's, whose one output is the blob."""
    digest = blob.key.removeprefix("cas/")
    output = encode_field(2, encode_field(1, digest) + encode_field(2, len(payload_of(blob.name))))
    return f"ac/{digest}", encode_field(2, encode_field(1, "output") + output)


def get_action_result(site: Site, ledger: Ledger, blob: Artifact) -> bool:
    return _is_hit(ledger, _client_of(site, blob, 0), *_action_result(blob))


class ToolJob(Job):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        # For each tool's rewritten key. A put that was not acknowledged may land at any time.
        self._last_stored: dict[str, bytes] = {}
        self._in_doubt: dict[str, set[bytes]] = defaultdict(set)

    def actions(self):
        return {
            self._put_new: 35,
            self._put_again: 4,
            self._hang_up_on_put: 2,
            self._get: 35,
            self._rewrite: 10,
            self._plant: 4,
            self._get_rewritten: 10,
        }

    def _client(self, tool: str, token: str | None = None) -> ToolClient:
        url = self._dice.choice(self._site.replicas).url
        return ToolClient(url, tool, token or self._site.token_of(self._number))

    def _is_stored(self, tool: str, key: str, body, token: str | None = None) -> bool:
        reply = self._client(tool, token).put(key, body)
        is_calm = reply.status == 200 or reply.status in _CALM_REFUSALS.get(tool, ())
        _expect_calm(self._ledger, is_calm, f"{tool}'s put of {key}, with {reply},", reply.status)
        is_stored = reply.status == 200 and not reply.body
        self._ledger.count("tools: puts stored" if is_stored else "tools: puts not stored")
        return is_stored

    def _new_artifact(self) -> Artifact:
        tool, name = self._dice.choice(list(TOOLS)), self._new_key()
        if not (payload := payload_of(name)):
            return self._new_artifact()  # All empty ones would have the same key.
        artifact = Artifact(tool, key_for(tool, payload), name)
        self._ledger.artifacts[artifact.key] = artifact
        return artifact

    def _recent_artifact(self) -> Artifact:
        puts = self._ledger.last_puts
        if not puts:
            return self._new_artifact()
        return puts[-self._dice.randint(1, min(len(puts), RECENT_KEYS))]

    def _put(self, artifact: Artifact):
        payload, token = payload_of(artifact.name), self._site.token_of(job_of(artifact.name))
        body = self._dice.choice([payload, iter([payload])])
        if not self._is_stored(artifact.tool, artifact.key, body, token):
            return
        self._ledger.last_puts.append(artifact)
        if artifact.tool == "bazel":
            self._is_stored("bazel", *_action_result(artifact), token)

    def _put_new(self):
        self._put(self._new_artifact())

    def _put_again(self):
        self._put(self._recent_artifact())

    def _hang_up_on_put(self):
        """Half a body, and a wrong one, must not replace what the key holds."""
        artifact = self._recent_artifact()
        client, size = _client_of(self._site, artifact, 0), len(payload_of(artifact.name))
        with UnfinishedRequest("PUT", client.url + artifact.key, size, client.headers) as put:
            put.send(bytes(size // 2))
        self._ledger.count("faults: a job hangs up on its upload")

    def _get(self):
        replica = self._dice.randrange(len(self._site.replicas))
        is_hit = get_artifact(self._site, self._ledger, self._recent_artifact(), replica)
        self._ledger.count("tools: hits" if is_hit else "tools: misses")

    @property
    def _rewritten_key(self) -> str:
        return f"ac/of-job-{self._number}"

    def _new_value(self) -> bytes:
        """For the database or the store. To Bazel, it is a result that names no blob."""
        size = self._dice.choice([KIB, 40 * KIB])
        return encode_field(9, payload_of(make_key(self._number, next(self._serials), size)))

    def _rewrite(self):
        tool, value = self._dice.choice(REWRITING_TOOLS), self._new_value()
        digest = hashlib.sha256(value).digest()
        self._in_doubt[tool].add(digest)
        if self._is_stored(tool, self._rewritten_key, value):
            self._in_doubt[tool].remove(digest)
            self._last_stored[tool] = digest

    def _plant(self):
        """A pull request writes the key too, and the default branch must never see that."""
        token = self._site.token_of(self._number, is_pull_request=True)
        tool = self._dice.choice(REWRITING_TOOLS)
        self._is_stored(tool, self._rewritten_key, self._new_value(), token)

    def _get_rewritten(self):
        tool = self._dice.choice(REWRITING_TOOLS)
        reply = self._client(tool).get(self._rewritten_key)
        _expect_calm(self._ledger, reply.status in (200, 404), f"{tool}'s get", reply.status)
        if reply.status != 200:
            return
        self._ledger.count("tools: hits on rewritten keys")
        digest = hashlib.sha256(reply.body).digest()
        if digest != self._last_stored.get(tool) and digest not in self._in_doubt[tool]:
            self._ledger.violate("wrong bytes", f"{tool}'s {self._rewritten_key} is not the latest")
