"""Runs examples/train_ddp.py unchanged, and notes the training batches that it takes.

With KILL_AFTER set, each rank dies by SIGKILL when it asks for one batch more than that.
"""

import json
import os
import runpy
import signal
from pathlib import Path

import headrace as hr

from support import PROJECT


class WatchedLoader(hr.Loader):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.trains, self.steps = options.get("shuffle"), []

    def __iter__(self):
        for batch in super().__iter__():
            if self.trains:
                if str(len(self.steps)) == os.environ.get("KILL_AFTER"):
                    os.kill(os.getpid(), signal.SIGKILL)
                self.steps.append(batch["_index"][batch["_valid"]].tolist())
                Path(f"rank{os.environ.get('RANK', 0)}.json").write_text(json.dumps(self.steps))
            yield batch


hr.Loader = WatchedLoader
runpy.run_path(str(PROJECT / "examples/train_ddp.py"), run_name="__main__")
