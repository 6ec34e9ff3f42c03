"""Call METIS so that Ctrl-C is heard, and so that no other thread changes its answer.

It holds the interpreter until it is done. It also draws from the C library's one generator, as the threads of Ray and
of gRPC do now and then. So all but small graphs are cut by another process, which runs this file as a script. The file
therefore imports nothing from the package.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pymetis
from numpy.typing import NDArray

Integers = NDArray[np.integer]

_LARGEST_IN_PROCESS = 2**18  # nodes plus link ends, which METIS cuts twice in the time that a process takes to start


def cut(
    count: int, starts: Integers, ends: Integers, weights: Integers, link_weights: Integers | None = None
) -> Integers:
    """Return the part of each node of a symmetric CSR graph, whose links weigh 1 unless `link_weights` says otherwise.

    ChildProcessError means that the other process failed.
    """
    if len(weights) + len(ends) <= _LARGEST_IN_PROCESS:
        parts, again = (_cut_here(count, starts, ends, weights, link_weights) for _ in range(2))
        if np.array_equal(parts, again):  # so no thread came between its draws
            return parts
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            with suppress(BrokenPipeError), child.stdin:  # if the child has gone, its status says why
                pickle.dump((count, starts, ends, weights, link_weights), child.stdin, protocol=5)
            answer = child.stdout.read()
        except BaseException:
            child.kill()
            child.wait()
            raise
    if child.returncode != 0:
        raise ChildProcessError(f"METIS ended with status {child.returncode}")
    return np.frombuffer(answer, np.int32)


def _cut_here(
    count: int, starts: Integers, ends: Integers, weights: Integers, link_weights: Integers | None = None
) -> Integers:
    index = pymetis.zero_copy_dtype()
    parts = pymetis.part_graph(
        count,
        pymetis.CSRAdjacency(starts.astype(index), ends.astype(index)),
        vweights=weights.astype(index),
        eweights=None if link_weights is None else link_weights.astype(index),
        recursive=True,
        options=pymetis.Options(seed=0),
    )
    return np.asarray(parts.vertex_part, np.int32)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)  # METIS prints its complaints, which must not mix with the answer
        reply.write(_cut_here(*pickle.load(sys.stdin.buffer)).tobytes())
