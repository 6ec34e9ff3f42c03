"""Fetch a WEBSPAM collection's files."""

from __future__ import annotations

import gzip
import io
import logging
import os
import tarfile
import urllib.error
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import PurePosixPath

from dist_cs.data.webspam import FILES, GENERATED, GROUPS, files_in
from dist_cs.errors import InputError, RunError
from dist_cs.messages import shown
from dist_cs.store.location import Location, writing

log = logging.getLogger(__name__)

SITE = "https://chato.cl/webspam/datasets/"
AGENT = "dist-cs"  # the site does not serve a client that gives only the name of Python's library
TIMEOUT = 60  # seconds of silence
CREDITS = ("CREDITS.txt", "acknowledgments.txt", "license.txt")  # kept from the label archives

_ARCHIVES = {
    "uk2006": dict.fromkeys(("train", "test"), "uk2006/webspam-uk2006-2.0.tar.gz"),
    "uk2007": {"train": "uk2007/webspam-uk2007-set1-1.0.tar.gz", "test": "uk2007/webspam-uk2007-set2-1.0.tar.gz"},
}
_FEATURES = {"uk2006": "uk2006-features", "uk2007": "uk2007/features"}


def addresses(name: str) -> dict[str, str]:
    """Say where each part of a collection is, below the site."""
    return {
        part: _ARCHIVES[name].get(part) or f"{_FEATURES[name] if part in GROUPS else f'{name}/links'}/{files[0]}.gz"
        for part, files in FILES[name].items()
    }


def download(name: str, out: str | os.PathLike[str], site: str = SITE) -> None:
    """Fetch the parts that `out` lacks. A file appears only once it is whole, so a second call finishes the first."""
    if name not in FILES:
        raise InputError(f"{shown(name)} is not a collection. Choose uk2006 or uk2007.")
    if not site.startswith(("http://", "https://")):
        raise InputError(f"--mirror {shown(site)} is not a web address. Give one that starts with https://.")
    folder = Location.of(out)
    if not folder.is_local or (folder.exists() and not folder.is_folder()):
        raise InputError(f"--out {out} is not a folder on this machine. Name one.")
    if (folder / GENERATED).exists():
        raise InputError(f"{out} holds a generated collection. Name another folder for the real one.")
    with writing(folder):
        folder.make_folder()
    failures = {}
    for part, address in addresses(name).items():
        url = f"{site.rstrip('/')}/{address}"
        if url in failures or files_in(out).keys() & FILES[name][part]:
            continue
        log.info("Fetching %s", url)
        try:
            files = _unpacked(_fetch(url), PurePosixPath(address).name, name, part)
        except (OSError, EOFError, HTTPException, tarfile.TarError, zlib.error) as error:
            failures[url] = _cause(error)
            if isinstance(error, TimeoutError) or type(error) is urllib.error.URLError:
                break  # the site itself is out of reach
            continue
        with writing(folder):
            for file, content in files.items():
                (folder / file).write(content)
    if failures:
        causes = "; ".join(f"{url}: {cause}" for url, cause in failures.items())
        raise RunError(
            f"Could not fetch {causes}. "
            f"Run the command again, name another site with --mirror, or save the files in {out} with a browser."
        )


def _fetch(url: str) -> bytes:
    with urllib.request.urlopen(urllib.request.Request(url, headers={"User-Agent": AGENT}), timeout=TIMEOUT) as reply:
        return bytes(reply.read())


def _unpacked(content: bytes, file: str, name: str, part: str) -> dict[str, bytes]:
    """Return the files to keep. Reading to the end checks gzip's checksum, which an error page or a cut file fails."""
    if not content:
        raise EOFError
    with gzip.open(io.BytesIO(content)) as stream:
        while stream.read(1 << 20):
            pass
    if part not in _ARCHIVES[name]:
        return {file: content}
    wanted = {*CREDITS, *(FILES[name][labels][0] for labels in _ARCHIVES[name])}
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        files = {
            base: member_file.read()
            for member in archive
            if (base := PurePosixPath(member.name).name) in wanted and (member_file := archive.extractfile(member))
        }
    if FILES[name][part][0] not in files:
        raise tarfile.TarError(f"the archive has no {FILES[name][part][0]}")
    return files


def _cause(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"the site answered {error.code} {error.reason}"
    if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error | HTTPException):
        return "what arrived is not a whole gzip file"
    return str(getattr(error, "reason", error))
