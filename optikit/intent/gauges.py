"""Drawn gauges: a dial that names its metric, on a panel that names its entity."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE = 256
_SWEEP = (150, 390)  # degrees, clockwise from three o'clock


def draw_gauge(entity: str, metric: str, random: np.random.Generator) -> Image.Image:
    """Colours, sizes, tilt and the needle are random, so that only the two names tell gauges apart."""
    panel, face = (tuple(random.integers(low, 256, 3).tolist()) for low in (170, 215))
    ink = tuple(random.integers(0, 70, 3).tolist())
    image = Image.new("RGB", (_SIDE, _SIDE), panel)
    pen = ImageDraw.Draw(image)
    centre, radius = np.array([128, 135]) + random.uniform(-5, 5, 2), random.uniform(54, 64)

    def on_dial(degrees: float, reach: float) -> tuple[float, ...]:
        angle = np.radians(degrees)
        return tuple(centre + reach * radius * np.array([np.cos(angle), np.sin(angle)]))

    pen.circle(tuple(centre), radius, fill=face, outline=ink, width=3)
    for degrees in np.linspace(*_SWEEP, 11):
        pen.line([on_dial(degrees, 0.8), on_dial(degrees, 0.95)], fill=ink, width=2)
    pen.line([tuple(centre), on_dial(random.uniform(*_SWEEP), 0.78)], fill="firebrick", width=4)
    for name, height in ((entity, 38), (metric, 224)):
        label = name.replace("_", " ").upper()
        size = min(30, 350 / len(label)) * random.uniform(0.9, 1.05)
        place = tuple(np.array([128, height]) + random.uniform(-5, 5, 2))
        pen.text(place, label, fill=ink, font=ImageFont.load_default(size), anchor="mm")
    return image.rotate(random.uniform(-4, 4), Image.Resampling.BILINEAR, fillcolor=panel)
