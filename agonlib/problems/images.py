"""A row's picture: a path from the file's own folder, or the bytes that a parquet file holds."""

from pathlib import Path

import numpy as np
from PIL import Image

from agonlib.errors import UserError
from agonlib.pictures import Picture
from agonlib.problems.rows import Row, Tally, filled, nested, one_line
from agonlib.settings import PRESETS


def picture_of(row: Row, tally: Tally) -> Picture | None:
    """It is decoded once now, so that a broken one stops the run before training does."""
    cells = [nested(row.cells[name], r"""\s*(?:\[\s*["'{\]]|\{)""") for name in row.keys("image")]
    found = [x for cell in cells for x in (cell if isinstance(cell, list) else [cell]) if filled(x)]
    if found and not tally.sees():
        cure = f"use --model {PRESETS['shapes'].model}, or ask without pictures by {row.flag(image='')}"
        raise UserError(f"{row.where}: the row has a picture, which this model cannot see; {cure}")
    if len(found) > 1:
        raise UserError(f"{row.where}: {len(found)} images; give each problem one")
    if not found:
        if cells and tally.sees():
            tally.add("Rows with an empty image cell, which are asked without a picture", row.where)
        return None
    source = found[0].get("bytes") or found[0].get("path") if isinstance(found[0], dict) else found[0]
    if not isinstance(source, str | bytes):
        raise UserError(f"{row.where}: the image is a {type(source).__name__}; write the path of its file")
    named = f"the image {source[:80]!r}" if isinstance(source, str) else "the image"
    if isinstance(source, str):
        source = row.folder / Path(source.strip().replace("\\", "/")).expanduser()
    try:
        picture = Picture.of(source)
        image = picture.open()
    except FileNotFoundError:
        raise UserError(f"{row.where}: {named} is missing; give its path from the folder {row.folder}") from None
    except Exception as error:  # Pillow's decoders share no narrower class
        raise UserError(f"{row.where}: {named} is broken ({one_line(error)}); save it again as PNG or JPEG") from None
    if image.mode[0] in "IF":  # a processor would clip these depths to 8 bits, which leaves all white
        tally.add("Pictures of over 8 bits, stretched from black to white", row.where)
        pixels = np.asarray(image, dtype=float)
        return Picture.of(Image.fromarray((255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)))
    return picture
