"""Sides for the bucket store: MinIO or Azurite, behind a front that makes it seem distant.

The figures to beat are measured through the same front, with nginx behind it.
"""

import shutil
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.generator import MIB, Front, Work, front_before
from bench.lab import Lab, Sample
from bench.servers import Nginx, Product
from bench.sides import Side, saving
from harness.azure_signatures import ACCOUNT
from harness.azurite import Azurite
from harness.minio import Minio

Kind = type[Minio | Azurite]

_LOOKUPS = 128


@contextmanager
def _installation(lab: Lab, kind: Kind) -> Iterator[tuple[Product, Front]]:
    """Our server on an empty bucket."""
    with ExitStack() as stack:
        service = lab.keep(kind, kind)
        bucket = service.bucket()
        stack.callback(bucket.destroy)
        front = stack.enter_context(front_before(service.port))
        endpoint = {
            Minio: {"AWS_ENDPOINT_URL": front.url},
            Azurite: {"STORAGE_AZBLOB_ENDPOINT": f"{front.url}/{ACCOUNT}"},
        }
        server = Product(lab.issuer, **bucket.settings | endpoint[kind])
        server.settings["DB_SQLITE_PATH"] = server.folder / "catalog.sqlite"
        yield stack.enter_context(lab.disposable(server)), front


@contextmanager
def _holding(lab: Lab, kind: Kind, restore: Work) -> Iterator[tuple[Product, Front]]:
    """The same with what `restore` asks for, in one Part so that no Merge runs."""
    with _installation(lab, kind) as (server, front):
        lab.generate(server.url, saving(restore))
        yield server, front


def save(kind: Kind, work: Work) -> Side:
    def take(lab: Lab) -> Sample:
        with _installation(lab, kind) as (server, _):
            return lab.measure(server, work)

    return take


def warm(kind: Kind, restore: Work) -> Side:
    """A restore of what has passed through this server."""

    def take(lab: Lab) -> Sample:
        server, _ = lab.keep(take, lambda: _holding(lab, kind, restore))
        return lab.measure(server, restore)

    return take


def cold(kind: Kind, restore: Work) -> Side:
    """A restore with an empty local tier: of the data folder, only the database is kept."""

    def take(lab: Lab) -> Sample:
        server, front = lab.keep(take, lambda: _holding(lab, kind, restore))
        server.stop()
        shutil.rmtree(server.data_folder)
        server.start()
        before = front.bytes_to_clients()
        sample = lab.measure(server, restore)
        return sample | {"payloads_read": (front.bytes_to_clients() - before) / restore["size"]}

    return take


def reconnecting(*, with_public_roots: bool) -> Side:
    """A new server's first lookups, on a bucket that ends each TLS connection after one request."""
    entries = {"entries": _LOOKUPS, "count": _LOOKUPS, "jobs": _LOOKUPS}

    def take(lab: Lab) -> Sample:
        minio = lab.keep(Minio, Minio)
        with lab.disposable(Nginx(tls=True, proxy_to=minio.url)) as nginx:
            roots = nginx.folder / "roots.pem"
            public = Path(ssl.get_default_verify_paths().openssl_cafile).read_text()
            own = (nginx.folder / "certificate.pem").read_text()
            roots.write_text(public + own if with_public_roots else own)
            settings = {"AWS_ENDPOINT_URL": nginx.url, "SSL_CERT_FILE": roots}
            with lab.disposable(
                Product(lab.issuer, **minio.bucket().settings | settings)
            ) as server:
                lab.generate(server.url, {"do": "save", "size": 128, **entries})
                server.restart()
                return lab.measure(server, {"do": "lookup", **entries})

    return take


def _through_front(lab: Lab, work: Work, after: Work | None = None) -> Sample:
    webdav = {"protocol": "webdav"}
    with lab.disposable(Nginx()) as nginx, front_before(nginx.port) as front:
        if after:
            lab.generate(nginx.url, after | webdav)
        return lab.generate(front.url, work | webdav)


def one_connection(lab: Lab) -> Sample:
    restore = {"do": "restore", "size": 64 * MIB, "entries": 1, "count": 1}
    return _through_front(lab, restore, after=saving(restore))


def one_put_for_each_block(lab: Lab) -> Sample:
    return _through_front(lab, {"do": "save", "size": 16 * MIB, "block": MIB, "count": 1})
