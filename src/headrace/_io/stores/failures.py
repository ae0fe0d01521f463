"""Decides how long a failing request is retried, and whether its failure is one sample's.

A source's requests share what they learn. So an outage takes one minute, not one for each request,
and many refusals in a row are told from a few forbidden images.
"""

import contextlib
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TypeVar

from ..._errors import SourceError
from ..retry import TransientError, retrying_until
from .address import is_web, redacted, server_of
from .reply import RefusedError, ThrottledError
from .waiters import interruptibly

T = TypeVar("T")

_log = logging.getLogger("headrace")

RETRY_SECONDS = 60.0
_BRIEF_RETRY_SECONDS = 2.0  # for a dead link among scraped ones, of which there may be thousands
_QUIET_SECONDS = 10.0  # of an outage, before it is logged
_MANY_SERVERS = 8
_LONG_RUN = 128
_MOST_PROBES = 8


@dataclass
class _Outage:
    first_request: float  # when the first one that failed was made
    start: float
    latest: float
    logged: bool = False


class Failures:
    """A source's failure history. It needs no lock: a race only moves a limit by one request."""

    def __init__(self) -> None:
        self.shares: Counter[str] = Counter()  # of each server, in a survey of the samples
        self._outages: dict[str, _Outage] = {}
        self._delivering: set[str] = set()  # the servers that have ever given anything
        self._surveyed: list[str] = []
        self._latest_whole: dict[str, str] = {}  # the image or mask that each server gave last
        self._have_broken_objects: set[str] = set()  # servers
        self.under_way: set[object] = set()
        self._last_success = 0.0
        # What has failed since the last success. These are sets, because a search for stand-ins
        # asks for some samples again. Images are counted apart from other files, since a readable
        # image doesn't show that the masks' signed URLs are still valid.
        self._refused_images: set[str] = set()
        self._refused_others: set[str] = set()
        self._lost_servers: set[str] = set()

    def survey(self, names: Iterable[str]) -> None:
        """Takes the URLs or paths of samples from all over the source."""
        self._surveyed = list(names)
        self.shares = Counter(map(server_of, self._surveyed))

    def is_minor(self, url: str, *, is_image: bool) -> bool:
        """Whether the source can do without the URL's server.

        Only images are surveyed. If they are all on one server, so are probably the masks.
        """
        return (
            is_web(url)
            and len(self.shares) > (0 if is_image else 1)
            and 2 * self.shares[server_of(url)] <= self.shares.total()
        )

    def retrying(
        self,
        url: str,
        attempt: Callable[[], T],
        *,
        minor: bool = False,
        is_image: bool = False,
        probe: Callable[[str], object] | None = None,
    ) -> T:
        """Giving up is a `SourceError`. It is a `RefusedError` for a minor server, and for one that
        gives another sample when `probe` is called with that one's URL."""
        server, start = server_of(url), monotonic()
        first_failure: float | None = None
        is_last_try = False

        def deadline(error: TransientError) -> float:
            nonlocal first_failure, is_last_try
            first_failure = first_failure or monotonic()
            outage = self._note_outage(server, start, error, minor=minor)
            is_dead_link = (
                minor
                and len(self.shares) >= _MANY_SERVERS
                and server not in self._delivering
                and self._is_network_up(outage, probe)
            )
            seconds = _BRIEF_RETRY_SECONDS if is_dead_link else RETRY_SECONDS
            end = min(outage.start, first_failure) + seconds
            if not probe or minor or isinstance(error, ThrottledError):
                return end
            # Where one object has proved broken, there may be thousands.
            patience = _BRIEF_RETRY_SECONDS if server in self._have_broken_objects else math.inf
            # A second early, or the end could pass between this look at the clock and the next.
            if monotonic() < min(end - 1, first_failure + patience):
                return end
            if not self._gives_another(url, probe):
                is_last_try = False
                return end
            if is_last_try:
                self._have_broken_objects.add(server)
                raise RefusedError(f"{error}, again and again, though it serves other samples")
            is_last_try = True  # since an outage may have ended just before the probe
            return math.inf

        self.under_way.add(attempt)
        try:
            result = retrying_until(lambda: interruptibly(attempt), deadline)
        except RefusedError:
            self._outages.pop(server, None)
            raise
        except TransientError as error:
            if monotonic() - max(self._last_success, start) >= RETRY_SECONDS:
                self._lost_servers.add(server)
            if minor and len(self._lost_servers) < _MANY_SERVERS:
                raise RefusedError(f"its server stays away: {error}") from None
            raise SourceError(
                f"can't read {redacted(url)}, after {RETRY_SECONDS:g} seconds of failures"
                f"{' on all servers' * minor}: {error}"
            ) from None
        finally:
            self.under_way.discard(attempt)
        self.note_success(url, is_image=is_image, is_whole=bool(probe))
        return result

    def note_success(self, url: str, *, is_image: bool, is_whole: bool) -> None:
        self._last_success = monotonic()
        self._delivering.add(server := server_of(url))
        if is_whole and self.shares:  # before the survey, it is a manifest or the like
            self._latest_whole[server] = url
        self._outages.pop(server, None)
        (self._refused_images if is_image else self._refused_others).clear()
        self._lost_servers.clear()

    def _is_network_up(self, outage: _Outage, probe: Callable[[str], object] | None) -> bool:
        """It probes if nothing else has told, since dead links may fill the window of requests."""
        is_due = monotonic() > outage.start + _BRIEF_RETRY_SECONDS
        if probe and is_due and self._last_success <= outage.first_request:
            for url in list(self._latest_whole.values())[-1:]:
                with contextlib.suppress(RefusedError, TransientError):
                    interruptibly(partial(probe, url))
                    self._last_success = monotonic()
        return self._last_success > outage.first_request

    def _gives_another(self, url: str, probe: Callable[[str], object]) -> bool:
        """Whether the server still gives another sample.

        It probes, because no other request may be under way. A success resets no count of refusals.
        """
        server, end = server_of(url), monotonic() + _BRIEF_RETRY_SECONDS
        known = dict.fromkeys([self._latest_whole.get(server, url), *self._surveyed])
        others = [other for other in known if other != url and server_of(other) == server]
        for other in others[:_MOST_PROBES]:
            with contextlib.suppress(RefusedError, TransientError):
                interruptibly(partial(probe, other))
                return True
            if monotonic() > end:  # a silent server takes long over each
                break
        return False

    def note_refusal(self, url: str, error: RefusedError, *, is_image: bool) -> None:
        """Counts a refusal, and raises a `SourceError` after too many in a row."""
        run = self._refused_images if is_image else self._refused_others
        run.add(url)
        # Refusals are quick, so they may overtake any requests that are under way.
        if (count := len(run)) >= _LONG_RUN + len(self.under_way):
            raise SourceError(
                f"{count} objects in a row can't be read, as when credentials or signed URLs have "
                f"expired. The last is {redacted(url)}: {error}"
            )

    def _note_outage(
        self, server: str, asked: float, error: TransientError, *, minor: bool
    ) -> _Outage:
        now = monotonic()
        outage = self._outages.setdefault(server, _Outage(asked, now, now))
        # A server that nobody has asked for a while may have been back meanwhile.
        if now - outage.latest > RETRY_SECONDS and (not minor or server in self._delivering):
            outage = self._outages[server] = _Outage(asked, now, now)
        outage.latest = now
        if now - outage.start > _QUIET_SECONDS and not (minor or outage.logged):
            outage.logged = True
            _log.warning("%s is failing, and is retried: %s", server, str(error))
        return outage
