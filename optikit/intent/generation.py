"""Generated examples: templated text, synthesised speech and drawn gauges."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from optikit.core.errors import InputError
from optikit.core.randomness import generator
from optikit.intent.catalogue import Catalogue
from optikit.intent.gauges import draw_gauge
from optikit.intent.phrasebook import Phrasebook
from optikit.intent.sentences import FLAWS, Flaw, Sentence, Writer
from optikit.intent.slots import Example, Slot
from optikit.strategy import Strategy

_SENTENCES_PER_PICTURE = 3


@dataclass(frozen=True)
class Generated:
    example: Example
    strategy: Strategy | None  # None: the right answer is a refusal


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
        raise InputError("generated speech needs the program espeak-ng; install it, or ask for 0 clips")
    command = [program, "--stdin", "-v", voice, "-s", str(words_per_minute), "-g", "1", "-w", str(path)]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"espeak-ng failed with the voice {voice}: {done.stderr.decode(errors='replace')}")


def _flaws(count: int, every: int) -> Iterator[Flaw | None]:
    return islice(cycle(kind for flaw in FLAWS for kind in (*[None] * (every - 1), flaw)), count)


def _generated(
    sentence: Sentence, text: str = "", *, audio: Path | None = None, image: Path | None = None
) -> Generated:
    return Generated(Example(text, audio, image, sentence.slots, generated=True), sentence.strategy)
