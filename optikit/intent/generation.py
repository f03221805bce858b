"""Generated examples: templated text, synthesised speech and drawn gauges."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from optikit.core.errors import InputError
from optikit.core.randomness import generator
from optikit.intent.catalogue import Catalogue
from optikit.intent.sentences import FLAWS, Flaw, Phrasebook, Sentence, Writer
from optikit.intent.slots import Example, Slot
from optikit.strategy import Strategy

_SENTENCES_PER_PICTURE = 3
_GAUGE_SIDE = 256
_DIAL_SWEEP = (150, 390)  # degrees, clockwise from three o'clock


@dataclass(frozen=True)
class Generated:
    example: Example
    strategy: Strategy | None  # None: the right answer is a refusal
    flaw: Flaw | None = None  # what the words were made to lack


@dataclass(frozen=True)
class Generator:
    """Writes its media into `folder`. A short run is the beginning of a longer one."""

    catalogue: Catalogue
    folder: Path
    book: Phrasebook = Phrasebook()  # noqa: RUF009  (frozen)
    seed: int = 0

    def texts(self, count: int) -> Iterator[Generated]:
        writer = Writer(self.catalogue, self.book, generator(self.seed, "texts"))
        for flaw in _flaws(count, every=3):
            sentence = writer.write(flaw=flaw)
            yield _generated(sentence, sentence.text)

    def clips(self, count: int, speak: Callable[..., None] | None = None) -> Iterator[Generated]:
        writer = Writer(self.catalogue, self.book, generator(self.seed, "clips"))
        for number, flaw in enumerate(_flaws(count, every=4)):
            sentence, path = writer.write(flaw=flaw, spoken=True), self.folder / f"clip-{number}.wav"
            voice, speed = writer.pick(self.book.voices), writer.pick(range(145, 175))
            (speak or synthesise)(sentence.text, path, voice=voice, words_per_minute=speed)
            yield _generated(sentence, audio=path)

    def pictures(self, count: int) -> Iterator[Generated]:
        """Each gauge comes alone, and then with sentences that point at it."""
        random = generator(self.seed, "pictures")
        writer = Writer(self.catalogue, self.book, random)
        for number in range(count):
            entity, metric = writer.pick(self.catalogue.entities), writer.pick(self.catalogue.metrics)
            known, path = number % 4 != 3, self.folder / f"gauge-{number}.png"
            name = entity if known else writer.stranger(self.book.strange_entities)
            draw_gauge(name, metric, random).save(path)
            seen: dict[Slot, tuple[str, ...]] = {"entity": (entity,) if known else (), "metric": (metric,)}
            yield _generated(Sentence(slots=seen), image=path)
            for _ in range(_SENTENCES_PER_PICTURE):
                said = writer.write(shown=(entity, metric))
                meant = Sentence(slots=said.slots | seen, strategy=said.strategy if known else None)
                yield _generated(meant, said.text, image=path)


def synthesise(text: str, path: Path, *, voice: str = "en-us", words_per_minute: int = 160) -> None:
    program = shutil.which("espeak-ng")
    if program is None:
        raise InputError(
            "generated speech needs the program espeak-ng; install it, or ask for 0 clips", remedy="clips"
        )
    command = [program, "--stdin", "-v", voice, "-s", str(words_per_minute), "-g", "1", "-w", str(path)]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"espeak-ng failed with the voice {voice}: {done.stderr.decode(errors='replace')}")


def draw_gauge(entity: str, metric: str, random: np.random.Generator) -> Image.Image:
    """A dial that names its metric, on a panel that names its entity.

    Colours, sizes, tilt and the needle are random, so that only the two names tell gauges apart.
    """
    panel, face = (tuple(random.integers(low, 256, 3).tolist()) for low in (170, 215))
    ink = tuple(random.integers(0, 70, 3).tolist())
    image = Image.new("RGB", (_GAUGE_SIDE, _GAUGE_SIDE), panel)
    pen = ImageDraw.Draw(image)
    centre, radius = np.array([128, 135]) + random.uniform(-5, 5, 2), random.uniform(54, 64)

    def on_dial(degrees: float, reach: float) -> tuple[float, ...]:
        angle = np.radians(degrees)
        return tuple(centre + reach * radius * np.array([np.cos(angle), np.sin(angle)]))

    pen.circle(tuple(centre), radius, fill=face, outline=ink, width=3)
    for degrees in np.linspace(*_DIAL_SWEEP, 11):
        pen.line([on_dial(degrees, 0.8), on_dial(degrees, 0.95)], fill=ink, width=2)
    pen.line([tuple(centre), on_dial(random.uniform(*_DIAL_SWEEP), 0.78)], fill="firebrick", width=4)
    for name, height in ((entity, 38), (metric, 224)):
        label = name.replace("_", " ").upper()
        size = min(30, 350 / len(label)) * random.uniform(0.9, 1.05)
        place = tuple(np.array([128, height]) + random.uniform(-5, 5, 2))
        pen.text(place, label, fill=ink, font=ImageFont.load_default(size), anchor="mm")
    return image.rotate(random.uniform(-4, 4), Image.Resampling.BILINEAR, fillcolor=panel)


def _flaws(count: int, every: int) -> Iterator[Flaw | None]:
    return islice(cycle(kind for flaw in FLAWS for kind in (*[None] * (every - 1), flaw)), count)


def _generated(
    sentence: Sentence, text: str = "", *, audio: Path | None = None, image: Path | None = None
) -> Generated:
    return Generated(
        Example(text, audio, image, sentence.slots, generated=True), sentence.strategy, sentence.flaw
    )
