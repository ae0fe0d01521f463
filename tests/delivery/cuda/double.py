"""A GPU for machines without one: streams whose work is put off, and memory that is reused at once.

Queued work runs only when something waits for it, or with `eager` at once on every stream but the
consumer's. So a missing wait, or a buffer that is reused early, gives wrong bytes.
"""

import subprocess
from collections import deque

import numpy as np

JUNK = 0xCD


class Stream:
    def __init__(self, eager):
        self._work, self._eager = deque(), eager
        self.queued = self.done = 0

    def add(self, work):
        self._work.append(work)
        self.queued += 1
        if self._eager:
            self.mark()()

    def mark(self):
        """Returns what runs the work that is queued by now."""
        end = self.queued

        def wait():
            while self.done < end:
                self._work.popleft()()
                self.done += 1

        return wait


class Gpu:
    def __init__(self, emulator, eager):
        self.eager, self._emulator = eager, emulator
        self.consumer = Stream(eager=False)
        self.streams = {}  # by handle
        self.launched = []  # kernels' names, as they are queued
        self._memory = {}

    def new_stream(self):
        handle = len(self.streams) + 1
        self.streams[handle] = Stream(self.eager)
        return handle

    def allocate(self, size):
        block = np.full(size, JUNK, np.uint8)
        self._memory[block.ctypes.data] = block
        return block

    def free(self, address):
        self._memory.pop(address).fill(JUNK)

    def block_at(self, address):
        """The whole allocation that holds an address."""
        [block] = (b for start, b in self._memory.items() if start <= address < start + len(b))
        return block

    def launch(self, kernel, tiles, threads, stream, arguments):
        *addresses, entries, count = arguments

        def run():
            buffers = [self._memory[at] if at else np.empty(0, np.uint8) for at in addresses]
            self._emulator.run([kernel, tiles, threads, entries, count], buffers)

        self.launched.append(kernel)
        self.streams[stream].add(run)


class Emulator:
    """The shipped kernels, compiled for the host under ASan and UBSan."""

    def __init__(self, program):
        self._program, self._process = program, None

    def run(self, request, buffers):
        if not self._process or self._process.poll() is not None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen([self._program], **pipes)
        line = " ".join(map(str, [*request, *map(len, buffers)]))
        self._process.stdin.writelines([f"{line}\n".encode(), *buffers])
        self._process.stdin.flush()
        for buffer in buffers:
            assert self._process.stdout.readinto(buffer) == len(buffer), "the kernel crashed"

    def close(self):
        if self._process:
            self._process.communicate()
