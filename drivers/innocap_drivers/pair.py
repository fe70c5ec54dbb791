"""Any SCPI generator with any SCPI scope, working as one rig."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Bench, Capture, Cost, Limits, Request, Settings
from innocap.bench.claims import claimed
from innocap.bench.endings import turn_off
from innocap.config.units import spell
from innocap.errors import InputError, InstrumentError, InstrumentFault
from innocap_drivers.generator import Generator
from innocap_drivers.scope import Scope
from innocap_drivers.transport import Link

Result = TypeVar("Result")
_TRIES = 4
# For forecasts: about how many queries each job takes.
_GENERATOR_SETUP_QUERIES, _SWITCHING_QUERIES, _ARMING_QUERIES, _RANGING_QUERIES = 40, 8, 5, 2


@contextmanager
def connect(bench: Bench) -> Iterator["Pair"]:
    """Reach a bench's generator and scope. Outputs go off before the scope is even tried."""
    with ExitStack() as stack:

        def reach(name: str, address: str, group: str) -> Any:
            link = Link(name, address, bench.timeout, clear=not bench.read_only)
            stack.enter_context(closing(link))
            instrument = _recognise(link, bench, group)
            # One unit may have two addresses, as on USB and LAN. Some give no serial number.
            if re.search("[1-9]", link.identity.split(",")[2]):
                stack.enter_context(claimed(address, link.identity))
            return instrument

        generator = reach("generator", bench.generator.address, "innocap.generators")
        if not bench.read_only:
            _turn_off(generator, bench.timeout)
        if not bench.digitiser.address:
            raise InputError("digitiser.address is missing; add the scope's VISA resource")
        scope = reach("digitiser", bench.digitiser.address, "innocap.scopes")
        yield stack.enter_context(closing(Pair(bench, generator, scope)))


def _recognise(link: Link, bench: Bench, group: str) -> Any:
    families = metadata.entry_points(group=group)
    for family in families:
        driver = family.load()
        if re.match(driver.identity, link.identity, re.IGNORECASE):
            return driver(link, bench)
    raise InstrumentError(
        f"{link.name}.address leads to {link.identity[:100]!r}, which is none of the "
        f"{group.removeprefix('innocap.')} with a driver ({', '.join(sorted(families.names))}); "
        "check that the two addresses are not swapped"
    )


def _persist(job: Callable[[], Result]) -> Result:
    """Do a job that plays nothing, again if a fault spoils it."""
    for _ in range(_TRIES - 1):
        with suppress(InstrumentFault):
            return job()
    return job()


def _turn_off(generator: Generator, timeout: float) -> None:
    def each_output() -> None:
        with ExitStack() as stack:  # It tries them all, even if one fails.
            for output in range(generator.outputs, 0, -1):
                stack.callback(_persist, partial(generator.switch, output, False))

    turn_off(each_output, timeout)


class Pair:
    """The `Rig` of a generator and a scope. Outputs are on only while the scope records.

    A setting is sent again only if it differs, or after a fault or `make_safe`.
    """

    def __init__(self, bench: Bench, generator: Generator, scope: Scope) -> None:
        self.generator = generator
        self.scope = scope
        self._bench = bench
        self._request: Request | None = None
        self._generator_set_for: Request | None = None
        self._reader = ThreadPoolExecutor(1, "innocap-scope")
        self._reading: Future[Capture] | None = None
        self._check_wiring()
        self._trigger = self._trigger_input()
        # A loop is recorded for one trial more than its length, and may be a single trial.
        seconds = scope.longest(self._trigger) / (2 if generator.loops else 1)
        capability = generator.capability()
        self.limits = Limits(
            rate=capability.rate,
            samples=capability.samples,
            volts=capability.volts,
            record=int(seconds * bench.digitiser.rate),
            reach=capability.reach,
            range=scope.scales[1] * scope.divisions,
            cost=self._cost,
            in_step=capability.in_step,
        )

    def configure(self, request: Request) -> Settings:
        self._request = None
        self._check_request(request)
        if self._generator_set_for != (needs := replace(request, ranges=())):
            self._generator_set_for = None
            self._rate = _persist(partial(self.generator.configure, request))
            self._generator_set_for = needs
        self._scope_settings = _persist(partial(self._set_scope, request))
        self._request = request
        details = {"generator": dict(self.generator.details), "digitiser": dict(self.scope.details)}
        return Settings(self._rate, *self._scope_settings, details)

    def play(self, volts: NDArray[np.float32]) -> Capture:
        self._record(volts)
        return self._fetch()

    def start(self, volts: NDArray[np.float32]) -> Future[Capture]:
        """As `play`, but the scope is read in the background, once the outputs are off."""
        self._record(volts)
        self._reading = self._reader.submit(self._fetch)
        return self._reading

    def make_safe(self) -> None:
        self._generator_set_for = None
        self.scope.forget()
        _turn_off(self.generator, self._bench.timeout)

    def close(self) -> None:
        """Let a read end, so that the scope is not left in the middle of one."""
        self._reader.shutdown()

    def describe(self) -> dict[str, Any]:
        return {part.link.name: part.link.identity for part in (self.generator, self.scope)}

    def _record(self, volts: NDArray[np.float32]) -> None:
        request = self._check_waveform(volts)
        samples = self._played(request, volts.shape[1])
        if samples > volts.shape[1]:
            volts = np.pad(volts, [(0, 0), (0, samples - volts.shape[1])])
        try:
            self._load(volts, request)
            if self._set_scope(request) != self._scope_settings:
                raise self.scope.refusal("no longer gives the rate and ranges that it was set to")
            self.scope.expect(self._recorded(request, samples) / self._rate, self._trigger)
            if self.generator.loops:
                self.scope.arm()
                self._turn_on(request)
                self.scope.force()
            else:
                # The click of the output relays dies away while the scope arms.
                self._turn_on(request)
                self.scope.arm()
                self.generator.fire()
            self.scope.wait()
        except BaseException:
            self.make_safe()
            raise
        _turn_off(self.generator, self._bench.timeout)

    def _fetch(self) -> Capture:
        try:
            return self.scope.fetch()
        except BaseException:
            self.scope.forget()
            raise

    def _set_scope(self, request: Request) -> tuple[float, tuple[float, ...]]:
        if reading := self._reading:
            reading.exception()  # Waits. Its fault is for whoever asks for the capture.
            self._reading = None
        duration = self._recorded(request, request.samples) / self._rate
        return self.scope.configure(request.ranges, duration, self._trigger)

    def _played(self, request: Request, samples: int) -> int:
        return samples if self.generator.any_length else request.samples

    def _recorded(self, request: Request, samples: int) -> int:
        return samples + (request.trial_samples if self.generator.loops else 0)

    def _cost(self, request: Request, samples: int) -> Cost:
        generator, scope, samples = self.generator, self.scope, self._played(request, samples)
        longest, duration = (
            self._recorded(request, count) / request.rate for count in (request.samples, samples)
        )
        whole, timebase = (scope.expected(longest, d, self._trigger) for d in (longest, duration))
        outputs = len(request.peaks)
        switching = outputs * generator.switching + _SWITCHING_QUERIES * generator.latency
        arming = _ARMING_QUERIES * scope.latency + (scope.retiming if timebase != whole else 0)
        # Setting a generator up costs about as much as a short upload to each output.
        setup = _GENERATOR_SETUP_QUERIES * generator.latency
        setup += outputs * generator.load_seconds(request, 0)
        return Cost(
            record=switching + arming + timebase.seconds,
            digitiser_rate=timebase.rate,
            load=generator.load_seconds(request, samples),
            read=len(self._bench.channels) * scope.read_seconds(timebase, duration),
            setup=setup + scope.setup_seconds(whole),
            ranging=_RANGING_QUERIES * scope.latency,
        )

    def _load(self, volts: NDArray[np.float32], request: Request) -> None:
        try:
            self.generator.load(volts)
        except InstrumentFault:
            raise
        except InstrumentError:
            self._confirm(request)  # A changed setting, such as the byte order, may be the cause.
            raise

    def _confirm(self, request: Request) -> None:
        """Spoil this playback if the generator is not as it was set, and set it again."""
        if changes := self.generator.changes():
            self.make_safe()
            if _persist(partial(self.generator.restore, request)) != self._rate:
                raise self.generator.refusal("no longer gives the rate that it was set to")
            raise InstrumentFault(
                f"something else changed the generator's settings ({'; '.join(changes[:4])}), "
                "and they have been restored; keep other programs and hands off it"
            )

    def _turn_on(self, request: Request) -> None:
        self._confirm(request)
        # The drive comes last, so that a loop never plays into half a network.
        for output in reversed(self._bench.outputs):
            self.generator.switch(output, True)

    def _check_wiring(self) -> None:
        for part, used, count, kind in (
            (self.generator, self._bench.outputs, self.generator.outputs, "output"),
            (self.scope, self._bench.channels, self.scope.inputs, "channel"),
        ):
            if missing := [n for n in used if not 1 <= n <= count]:
                raise part.refusal(
                    f"has no {kind} {missing[0]}; in [{part.link.name}], number its {kind}s "
                    f"from 1 to {count}"
                )

    def _trigger_input(self) -> int | None:
        """The scope channel that triggers it, or None for its external input."""
        if self.generator.loops:
            return self._bench.digitiser.reference
        trigger = self._bench.digitiser.trigger
        free: list[int | str] = ["EXT"] * self.scope.external
        free += [n for n in range(1, self.scope.inputs + 1) if n not in self._bench.channels]
        if trigger not in free:
            remedy = f"set digitiser.trigger = {free[-1]!r}" if free else "use one readout fewer"
            raise self.scope.refusal(
                f"has no free input {trigger} for the generator's trigger output; "
                f"{remedy}, and wire the trigger there"
            )
        return None if trigger == "EXT" else trigger

    def _check_request(self, request: Request) -> None:
        for asked, most, words in (
            (request.rate, self.limits.rate, partial(spell, name="S/s")),
            (request.samples, self.limits.samples, "{:,} samples".format),
            (max(request.peaks), self.limits.volts, partial(spell, name="V")),
        ):
            if not asked <= most:
                raise self.generator.refusal(
                    f"cannot play {words(asked)}; its limit is {words(most)}"
                )

    def _check_waveform(self, volts: NDArray[np.float32]) -> Request:
        if not self._request:
            raise InstrumentError("the rig must be configured before it plays")
        shape = len(self._request.peaks), self._request.samples
        trial = self._request.trial_samples
        if volts.shape != shape and volts.shape not in [
            (shape[0], samples) for samples in range(trial, shape[1], trial)
        ]:
            raise InputError(f"the waveform has shape {volts.shape}, and {shape} was configured")
        for output, row, peak in zip(self._bench.outputs, volts, self._request.peaks, strict=True):
            if not (largest := max(row.max(), -row.min())) <= peak * (1 + 1e-6):
                raise InputError(
                    f"output {output} would reach {largest:g} V, and {peak:g} V was configured"
                )
        return self._request
