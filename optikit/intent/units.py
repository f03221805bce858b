"""The units that thresholds and periods are given in, as written and as spoken."""

from dataclasses import dataclass
from functools import cache

from optikit.intent.english import key, split


@dataclass(frozen=True)
class Unit:
    symbol: str
    dimension: str
    size: float = 1.0
    names: tuple[str, ...] = ()  # the first is the one to speak

    @property
    def spoken(self) -> str:
        return (*self.names, self.symbol)[0]

    def convert(self, value: float, to: "Unit") -> float:
        return float(f"{value * self.size / to.size:.12g}")


def _rates(symbol: str, prefix: str, size: float) -> list[Unit]:
    bits = (f"{prefix}bits per second", f"{prefix}bits", f"{symbol}bps", f"{symbol}b/s", f"{symbol}bit")
    octets = (f"{prefix}bytes per second", f"{symbol}Bps")
    return [Unit(f"{symbol}bit/s", "rate", size, bits), Unit(f"{symbol}B/s", "rate", 8 * size, octets)]


SECOND = Unit("s", "time", 1, ("seconds", "sec", "secs"))
# Of two spellings that differ in case alone, the earlier one also stands for any other case.
UNITS = (
    Unit("ms", "time", 1e-3, ("milliseconds", "milli seconds", "msec", "millis")),
    Unit("\u03bcs", "time", 1e-6, ("microseconds", "micro seconds", "us", "usec")),
    SECOND,
    Unit("min", "time", 60, ("minutes",)),
    Unit("h", "time", 3600, ("hours", "hr", "hrs")),
    Unit("d", "time", 86_400, ("days",)),
    Unit("weeks", "time", 604_800),
    *_rates("", "", 1),
    *_rates("k", "kilo", 1e3),
    *_rates("M", "mega", 1e6),
    *_rates("G", "giga", 1e9),
    Unit("%", "share", 1, ("percent", "per cent", "pct")),
    Unit("mJ", "energy", 1e-3, ("millijoules", "milli joules")),
    Unit("\u03bcJ", "energy", 1e-6, ("microjoules", "uJ")),
    Unit("J", "energy", 1, ("joules",)),
    Unit("kJ", "energy", 1e3, ("kilojoules",)),
    Unit("mW", "power", 1e-3, ("milliwatts",)),
    Unit("W", "power", 1, ("watts",)),
    Unit("kW", "power", 1e3, ("kilowatts",)),
    Unit("MW", "power", 1e6, ("megawatts",)),
    Unit("Hz", "frequency", 1, ("hertz",)),
    Unit("kHz", "frequency", 1e3, ("kilohertz",)),
    Unit("\u00b0C", "temperature", 1, ("degrees Celsius", "degrees C", "degrees")),
    Unit("\u00b0F", "temperature in Fahrenheit", 1, ("degrees Fahrenheit", "degrees F")),
)
PERIODS = tuple(unit for unit in UNITS if unit.dimension == "time" and unit.size >= 1)


@cache
def unit_named(name: str) -> Unit:
    """A unit that is not among ours converts to nothing but itself."""
    words = split(name)
    unit, length = leading_unit(words, UNITS)
    return unit if unit and length == len(words) else Unit(name, name.casefold())


def leading_unit(words: list[str], units: tuple[Unit, ...]) -> tuple[Unit | None, int]:
    """The unit that `words` begin with, and how many words it takes."""
    spellings = _spellings(units)
    for length in range(min(len(words), 6), 0, -1):
        written = tuple(words[:length])
        if unit := spellings.get(written) or spellings.get(tuple(map(key, written))):
            return unit, length
    return None, 0


@cache
def _spellings(units: tuple[Unit, ...]) -> dict[tuple[str, ...], Unit]:
    spellings: dict[tuple[str, ...], Unit] = {}
    for unit in units:
        for words in map(split, (unit.symbol, *unit.names)):
            spellings.setdefault(tuple(words), unit)
            spellings.setdefault(tuple(map(key, words)), unit)
    return spellings
