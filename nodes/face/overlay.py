"""The `overlay` node."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from rppg_engine.engine import Keyed, Latest, Node, Skip
from rppg_engine.nodes.face.drawing import caption, draw_caption, draw_skin
from rppg_engine.nodes.face.payloads import Face, Skin
from rppg_engine.nodes.face.regions import MAX_GRID, Region, bands
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb


class Overlay(Node):
    """Frame, faces, skin and optionally records in; the upright Frame out, with skin, patches and readings drawn.

    It converts whole frames, so it costs more than all the measuring.
    """

    region: Region = "grid"
    """The patches to outline, as set on `face_roi`."""
    grid: Annotated[int, Field(ge=1, le=MAX_GRID)] = 8
    """Patches along each side of the grid, as set on `face_roi`."""

    def process(
        self,
        frame: Frame,
        face: Keyed[Face] | Skip,
        skin: Keyed[Skin] | Skip,
        records: Latest[Records | Skip | None] = None,
    ) -> Frame:
        picture = to_rgb(frame).copy()
        readings = {row["face"]: row for row in records.rows} if isinstance(records, Records) else {}
        faces = face if isinstance(face, Keyed) else Keyed()
        for number, each in faces.items():
            if isinstance(skin, Keyed) and number in skin:
                draw_skin(picture, each, skin[number], bands(self.region, self.grid))
        for number, each in faces.items():
            draw_caption(picture, each, caption(number, readings.get(number)) if records else [f"#{number}"])
        drawn = Frame.from_rgb(picture)
        looks = ("planes", "layout", "width", "height", "matrix", "full_range", "quarter_turns")
        return replace(frame, **{name: getattr(drawn, name) for name in looks})
