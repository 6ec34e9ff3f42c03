"""Numba's `njit`, with its results kept on disk wherever there is a place for them."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_KERNEL_SOURCE = re.compile(rb"^(from numba|@compiled|@kernel|@inlined|kernel: )", re.MULTILINE)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function with these options of Numba's."""

    def decorate(function: Callable[..., Any]) -> Any:
        # Numba watches only the file that defines a kernel, but a kernel takes in code from other files too. Its
        # cache is filed under the function's name, so a name that follows all those files never finds stale code.
        function.__qualname__ += f"_{_sources_digest()}"
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's home is writable
            return njit(**options)(function)

    return decorate


@cache
def _sources_digest() -> str:
    """Return a digest of every file of this package that holds a kernel or a part of one."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        source = file.read_bytes()
        if _KERNEL_SOURCE.search(source):
            digest.update(source)
    return digest.hexdigest()[:12]
