"""Renders seeded synthetic pedestrians, seen by cameras that differ in scene, lighting and modality.

The order of the random draws determines the images, and so the synthetic dataset's recorded scores.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

HEIGHT = 128
WIDTH = 64
SKIN_COLORS = np.array([(240, 200, 170), (215, 165, 125), (170, 120, 85), (110, 75, 55)])
HAIR_COLORS = np.array([(25, 20, 20), (80, 50, 30), (190, 160, 90), (150, 150, 150)])
# A small palette, as in real footage, so that color alone does not separate identities.
CLOTHING_COLORS = np.array([
    (35, 35, 40), (225, 225, 220), (125, 125, 130), (40, 60, 130), (185, 45, 45),
    (55, 130, 75), (220, 185, 60), (110, 165, 215), (150, 105, 70), (205, 120, 165),
])  # fmt: skip
PATTERNS = ("plain", "stripes", "open jacket", "print", "yoke")
BAGS = ("none", "backpack", "handbag")
OCCLUSION_PROBABILITY = 0.15

type Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Person:
    """The appearance of one identity.

    Args:
        colors: RGB in [0, 255] for the top, trim, legs, shoes, bag, skin and hair.
        width_scale: Body width relative to the average.
        pattern: One of `PATTERNS`.
        sleeve_fraction: The fraction of each arm that is covered.
        trouser_fraction: The fraction of each leg that is covered.
        bag: One of `BAGS`.
        has_long_hair: Whether the hair reaches the shoulders.
    """

    colors: dict[str, np.ndarray]
    width_scale: float
    pattern: str
    sleeve_fraction: float
    trouser_fraction: float
    bag: str
    has_long_hair: bool

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        """Samples an appearance from `rng`."""
        garments = ("top", "trim", "legs", "shoes", "bag")
        colors = {garment: rng.choice(CLOTHING_COLORS) + rng.normal(0, 12, 3) for garment in garments}
        colors["legs"] = 0.7 * colors["legs"]
        colors["skin"] = rng.choice(SKIN_COLORS)
        colors["hair"] = rng.choice(HAIR_COLORS)
        return cls(
            colors,
            sleeve_fraction=float(rng.choice([0.4, 1.0])),
            trouser_fraction=float(rng.choice([0.45, 1.0, 1.0])),
            width_scale=rng.uniform(0.8, 1.2),
            pattern=PATTERNS[rng.integers(len(PATTERNS))],
            bag=BAGS[rng.integers(len(BAGS))],
            has_long_hair=rng.random() < 0.35,
        )


@dataclass(frozen=True)
class Camera:
    """A scene's `wall_color` and `ground_color` (RGB in [0, 255]), the sensor's `channel_gains`, and its modality."""

    wall_color: np.ndarray
    ground_color: np.ndarray
    channel_gains: np.ndarray
    is_infrared: bool

    @classmethod
    def sample(cls, rng: np.random.Generator, is_infrared: bool) -> Self:
        """Samples a camera from `rng`. One that `is_infrared` renders simulated near-infrared images."""
        wall_color, ground_color = rng.uniform(70, 190, (2, 1)) + rng.uniform(-25, 25, (2, 3))
        return cls(wall_color, ground_color, rng.uniform(0.8, 1.15) * rng.uniform(0.88, 1.12, 3), is_infrared)


def render_tracklet(
    person: Person, camera: Camera, rng: np.random.Generator, frame_count: int = 1
) -> list[Image.Image]:
    """Renders `frame_count` RGB crops of `person` in `camera`, each `HEIGHT` x `WIDTH` pixels.

    The frames share a scene and pose sampled from `rng`, and differ only by box jitter and sensor noise.
    """
    image = Image.new("RGB", (WIDTH, HEIGHT), _quantize_color(camera.wall_color + rng.normal(0, 12, 3)))
    draw = ImageDraw.Draw(image)
    horizon = rng.uniform(50, 100)
    draw.rectangle((0, horizon, WIDTH, HEIGHT), _quantize_color(camera.ground_color + rng.normal(0, 12, 3)))
    for x, y, width, height in rng.uniform((-10, -10, 5, 10), (64, 100, 25, 60), (3, 4)):
        draw.rectangle((x, y, x + width, y + height), _quantize_color(camera.wall_color + rng.normal(0, 35, 3)))
    _draw_person(draw, person, rng)
    if rng.random() < OCCLUSION_PROBABILITY:
        x, y = rng.uniform((-25, 65), (50, 105))
        draw.rectangle((x, y, x + 35, HEIGHT), _quantize_color(rng.uniform(30, 220, 3)))

    pixels = np.asarray(image, np.float32) * (camera.channel_gains * rng.uniform(0.85, 1.15)).astype(np.float32)
    if camera.is_infrared:  # dyed fabric is bright in near infrared, so grayscale does not predict this modality
        red, green, blue = pixels.transpose(2, 0, 1)
        intensity = 0.45 * red + 0.25 * green + 0.1 * blue + 0.3 * np.ptp(pixels, axis=2)
        pixels = np.repeat(intensity[..., None], 3, axis=2)
    frames = []
    for frame_index in range(frame_count):
        shifted = np.roll(pixels, rng.integers(-1, 2, 2), (0, 1)) if frame_index else pixels
        noisy = shifted + 4 * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
        frames.append(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)))
    return frames


def _draw_person(draw: ImageDraw.ImageDraw, person: Person, rng: np.random.Generator) -> None:
    """Draws `person` in a random pose. Body coordinates have x = 0 at the midline and y = 0 at the top of the head."""
    colors = {name: _quantize_color(color) for name, color in person.colors.items()}
    scale = rng.uniform(0.88, 1.03)
    offset_x = WIDTH / 2 + rng.uniform(-5, 5)
    offset_y = rng.uniform(1, 9)
    direction = rng.choice([-1, 1])
    is_rear_view = rng.random() < 0.4
    stride = rng.uniform(0, 9)
    half_width = 12 * person.width_scale * rng.uniform(0.75, 1.0)  # narrower in a side view

    def transform_point(x: float, y: float) -> tuple[float, float]:
        return offset_x + scale * direction * x, offset_y + scale * y

    def transform_box(x0: float, y0: float, x1: float, y1: float) -> Box:
        left, top = transform_point(x0, y0)
        right, bottom = transform_point(x1, y1)
        return min(left, right), top, max(left, right), bottom

    def draw_limb(x0: float, y0: float, x1: float, y1: float, coverage: float, garment: str, width: float) -> None:
        start = transform_point(x0, y0)
        draw.line((start, transform_point(x1, y1)), colors["skin"], round(0.75 * width))
        garment_end = transform_point(x0 + coverage * (x1 - x0), y0 + coverage * (y1 - y0))
        draw.line((start, garment_end), colors[garment], round(width))

    for sign in (-1, 1):
        foot_x = sign * (half_width / 2 + stride)
        draw_limb(sign * half_width / 2, 60, foot_x, 110, person.trouser_fraction, "legs", half_width * scale)
        draw.ellipse(transform_box(foot_x - 5, 108, foot_x + 7, 116), colors["shoes"])
        hand_x = sign * (half_width + rng.uniform(1, 8))
        draw_limb(sign * (half_width + 1), 23, hand_x, 60, person.sleeve_fraction, "top", 6)
    draw.rounded_rectangle(transform_box(-half_width, 19, half_width, 64), 4, colors["top"])
    boxes_by_pattern: dict[str, list[Box]] = {
        "plain": [],
        "stripes": [(-half_width, y, half_width, y + 4) for y in range(26, 60, 10)],
        "open jacket": [(-3, 20, 3, 63)],
        "print": [(-6, 30, 6, 45)],
        "yoke": [(-half_width, 20, half_width, 35)],
    }
    for box in boxes_by_pattern[person.pattern]:
        draw.rectangle(transform_box(*box), colors["trim"])
    if person.bag == "backpack":
        box = (-8, 26, 8, 52) if is_rear_view else (-half_width - 6, 26, 2 - half_width, 52)
        draw.rounded_rectangle(transform_box(*box), 3, colors["bag"])
    if person.bag == "handbag":
        draw.rectangle(transform_box(half_width, 56, half_width + 11, 72), colors["bag"])
    draw.ellipse(transform_box(-8, 0, 8, 28 if person.has_long_hair else 16), colors["hair"])
    if not is_rear_view:
        draw.ellipse(transform_box(-5, 5, 7, 20), colors["skin"])


def _quantize_color(color: np.ndarray) -> tuple[int, ...]:
    return tuple(min(255, max(0, int(value))) for value in color)
