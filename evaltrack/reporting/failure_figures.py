"""Where the score goes, overlap over time, and filmstrips."""

import logging

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from evaltrack.analysis.failures import PARTS
from evaltrack.analysis.filmstrips import Filmstrip, filmstrip
from evaltrack.core.boxes import Boxes, has_area
from evaltrack.core.errors import InputError
from evaltrack.reporting.style import FONT_SIZE, Cast, Plot, ink_on, label_rows, panels, shorten, text_width

log = logging.getLogger(__name__)

# Shades of grey, because colours stand for trackers.
_PART_SHADES = {"lost": "#2b2b2b", "position": "#707070", "size": "#a8a8a8", "absent": "#d6d6d6", "ceiling": "#f3f3f3"}
_ABSENT = "#dddddd"
MOST_POINTS = 300  # in a timeline
THUMBNAIL = (400, 300)


def lost_score_plot(cast: Cast) -> Plot:
    evaluation, order = cast.evaluation, cast.evaluation.ranking
    labels, metric = [cast.labels[row] for row in order], evaluation.metrics[0].label
    parts = {
        key: np.array([evaluation.failures.trackers[row].parts[key] for row in order]) * 100 for key in _PART_SHADES
    }
    parts = {key: widths for key, widths in parts.items() if widths.any()}
    legend = [Patch(facecolor=_PART_SHADES[key], edgecolor="#999999", linewidth=0.4, label=PARTS[key]) for key in parts]
    size = (6, len(order) * (0.2 if len(order) > 8 else 0.3))
    figure, (axes,) = panels(evaluation.title, 1, size, left=text_width(labels) + 0.2, top=0.08, legend=legend)

    scores = evaluation.overall.scores.value[order, 0] * 100
    segments = [(scores, [cast.looks[row].colour for row in order])]
    segments += [(widths, [_PART_SHADES[key]] * len(order)) for key, widths in parts.items()]
    start = np.zeros(len(order))
    for widths, colours in segments:
        widths = np.nan_to_num(widths)
        axes.barh(range(len(order)), widths, 0.78, start, color=colours, edgecolor="white", linewidth=0.5)
        for row in np.flatnonzero(widths > 3.4).tolist():
            axes.text(
                start[row] + widths[row] / 2,
                row,
                f"{widths[row]:.1f}",
                ha="center",
                va="center",
                color=ink_on(colours[row]),
                size=FONT_SIZE - 1,
            )
        start = start + widths
    label_rows(axes, labels)
    axes.set(xlim=(0, 100), xlabel=f"{metric} (in colour) and the points lost")
    return Plot("lost_score", f"Each tracker's {metric}, and where the rest of the 100 points went.", figure)


def timelines_plot(cast: Cast, name: str, what: str, sequences: list[int]) -> Plot | None:
    if not sequences:
        return None
    evaluation = cast.evaluation
    legend = [*cast.handles(cast.featured), Patch(color=_ABSENT, label="target absent")]
    figure, axes = panels(evaluation.title, len(sequences), (3.6, 0.95), columns=2, gaps=(0.25, 0.48), legend=legend)
    for place, (own, index) in enumerate(zip(axes, sequences, strict=True)):
        sequence = evaluation.dataset.sequences[index]
        for row in cast.featured:
            frames, overlap = evaluation.failures.trackers[row].timeline(sequence.name, MOST_POINTS)
            own.plot(frames, overlap, linewidth=0.9, **cast.looks[row].line)
        edges = np.flatnonzero(np.diff(~sequence.labels.visible, prepend=False, append=False)).reshape(-1, 2)
        own.broken_barh([(start + 0.5, end - start) for start, end in edges], (0, 1), color=_ABSENT, linewidth=0)
        own.set(
            xlim=(0.5, len(sequence.labels.boxes) + 0.5), ylim=(-0.03, 1.03), yticks=[] if place % 2 else [0, 0.5, 1]
        )
        own.set(xlabel="Frame" * (place + 2 >= len(axes)), ylabel="Overlap" * (place % 2 == 0))
        own.set_title(shorten(sequence.name))
        own.locator_params(axis="x", nbins=5, integer=True)
    caption = f"Overlap over time on {what}. Long sequences are averaged down to {MOST_POINTS} points."
    return Plot(name, caption + cast.featured_note, figure)


def filmstrips_plot(cast: Cast, sequences: list[int]) -> Plot | None:
    strips = []
    for index in sequences:
        try:
            strips.append(filmstrip(cast.evaluation, index, cast.featured))
        except InputError as error:
            log.warning(f"The report has no filmstrip of {cast.evaluation.dataset.sequences[index].name}. {error}")
    shown = [strip for strip in strips if strip]
    if not shown:
        return None
    outline = [withStroke(linewidth=2.4, foreground="black")]
    legend = [*cast.handles(cast.featured), Line2D([], [], color="white", path_effects=outline, label="ground truth")]
    columns = len(shown[0].frames)
    shape = float(np.clip(max(strip.images[0].shape[0] / strip.images[0].shape[1] for strip in shown), 0.5, 1))
    figure, axes = panels(
        cast.evaluation.title,
        len(shown) * columns,
        (1.8, 1.8 * shape),
        columns=columns,
        left=0.08,
        right=0.08,
        bottom=0.08,
        gaps=(0.04, 0.27),
        legend=legend,
    )
    for number, strip in enumerate(shown):
        row = axes[number * columns : (number + 1) * columns]
        for place, own in enumerate(row):
            _draw_frame(own, cast, strip, place)
        corner = row[0].get_position(original=True)
        figure.text(corner.x0, corner.y1 + 0.05 / figure.get_figheight(), shorten(strip.story, 140))
    caption = f"Frames around the worst failure in each sequence, cropped to the boxes.{cast.featured_note}"
    return Plot("filmstrips", caption, figure, has_photos=True)


def _draw_frame(axes: Axes, cast: Cast, strip: Filmstrip, place: int) -> None:
    def draw(box: Boxes, **style: object) -> None:
        if has_area(box):
            x, y, w, h = box.clip(-1e6, 1e6)
            axes.add_patch(Rectangle((x, y), w, h, fill=False, **style))  # type: ignore[arg-type]

    left, top, right, bottom = strip.view
    thumbnail = Image.fromarray(strip.images[place]).crop(strip.view)
    thumbnail.thumbnail(THUMBNAIL)
    axes.imshow(thumbnail, extent=(left, right, bottom, top), interpolation="none")
    draw(strip.truth[place], color="white", linewidth=0.9, path_effects=[withStroke(linewidth=1.9, foreground="black")])
    for row, boxes in strip.boxes.items():
        draw(boxes[place], linewidth=1.2, **cast.looks[row].line)
    label = f"{strip.frames[place] + 1}{'' if has_area(strip.truth[place]) else ', absent'}"
    plate = {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "linewidth": 0}
    axes.text(0.025, 0.96, label, transform=axes.transAxes, va="top", color="white", size=FONT_SIZE - 1.5, bbox=plate)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
