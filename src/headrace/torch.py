"""torch's `DataLoader` at Headrace's speed: `from headrace.torch import DataLoader`."""

import logging
from typing import TypeVar

import torch.utils.data
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ._torch.analysis import Analysis
from ._torch.parts import NotUnderstoodError
from ._torch.rebuilding import Timeout, follow_rebuilding
from ._torch.threads import ThreadsIterator, thread_count
from ._torch.workers import need_for_workers, workers_iterator

__all__ = ["DataLoader"]

T = TypeVar("T", covariant=True)

_log = logging.getLogger("headrace")


class DataLoader(torch.utils.data.DataLoader[T]):
    """torch's `DataLoader`, with its arguments and its batches.

    Each loop looks at the data set and its transform. If it understands them, native threads read,
    decode and transform the images. Otherwise torch's own loader runs, and a warning says why.
    """

    def explain(self) -> str:
        """Prints how the next loop will run, and returns that."""
        analysis, remark = self._choose()
        lines = [remark or f"Headrace's threads: {thread_count(self)}"]
        print(text := "\n".join([*lines, *(analysis.describe() if analysis else ())]))
        return text

    @property
    def timeout(self) -> Timeout:
        follow_rebuilding()  # a framework reads this just before it builds its own loader
        timeout: Timeout = vars(self)["timeout"]
        return timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        timeout = Timeout(seconds)
        timeout.loader_class = DataLoader
        timeout.logged = seconds.logged if isinstance(seconds, Timeout) else set()
        vars(self)["timeout"] = timeout

    def _get_iterator(self) -> _BaseDataLoaderIter:
        analysis, remark = self._choose()
        if analysis and not remark:
            return ThreadsIterator(self, analysis)
        if remark not in self.timeout.logged:
            self.timeout.logged.add(remark)
            _log.warning("headrace.torch.DataLoader uses %s", remark)
        return workers_iterator(self) if analysis else super()._get_iterator()

    def _choose(self) -> tuple[Analysis | None, str]:
        """What the engine can do, if anything, and a remark unless threads do it all."""
        try:
            if isinstance(self.dataset, torch.utils.data.IterableDataset):
                raise NotUnderstoodError(
                    "the data set is an IterableDataset. Have it give each file's bytes, and pass "
                    "it as a Stream, with its transform, to headrace.Loader"
                )
            if self.batch_sampler is None:
                raise NotUnderstoodError("batch_size is None. Pass batch_size or batch_sampler")
            analysis = Analysis(self.dataset, self.collate_fn)
        except NotUnderstoodError as reason:
            return None, f"torch's own loader, because {reason}."
        except Exception as error:  # the change of import must not break a program that ran
            return None, f"torch's own loader, because looking at the data set raised {error!r}."
        need = need_for_workers(self, analysis)
        return analysis, f"torch's worker processes, which is slower: {need}." if need else ""
