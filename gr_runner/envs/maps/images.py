"""Reading which cells of a map are free from an image, and from the YAML file that ROS keeps beside one."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import yaml
from PIL import Image, ImageOps
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from gr_runner.config.composing.yaml_files import read_text, yaml_problem
from gr_runner.errors import ConfigError, shortened
from gr_runner.tools import console

MAX_SIDE = 2048

_WHITE, _MIDDLE_GREY = 255, 127.5
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # How light red, green and blue look.
_ROS_UNKNOWN = 205  # The grey in which ROS saves the cells that the robot has not seen.
_ROS_FLOOR = 230  # Halfway from that grey to white, so that the blur of a JPEG makes no floor of it.
_MIN_UNKNOWN_SHARE = 0.02  # Fewer pixels of that grey may be the soft edges of a drawing.
_ROS_2_FREE_THRESHOLD = 0.25  # ROS 2 saves this value, by which its own grey for unknown cells would be free.
_FREE_AFTER_ROTATING = 0.75  # The share of floor that a resampled cell needs. At less, diagonal walls get gaps.
_DECIMALS = 9

_Share = Annotated[float, Field(ge=0, le=1)]


def check_size(width: int, height: int, name: str) -> None:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise ConfigError(
            f"{name} is {width:,} × {height:,} cells, and a map may have 1 to {MAX_SIDE:,} a side. "
            "Scale it down, or use a part of it."
        )


def free_pixels(path: Path) -> np.ndarray:
    """(rows, columns), True where a pixel is light or transparent."""
    colours, opacity = _read_pixels(path)
    lightness = colours @ _LUMA * opacity + _WHITE * (1 - opacity)
    is_unknown = (colours == _ROS_UNKNOWN).all(axis=-1) & (opacity == 1)
    is_floor = lightness > _ROS_FLOOR
    is_saved_by_ros = is_unknown.mean() >= _MIN_UNKNOWN_SHARE or (is_unknown | is_floor | (lightness == 0)).all()
    if is_saved_by_ros and is_unknown.any() and is_floor.any():
        console.warn(f"{path}: {is_unknown.mean():.0%} of it is ROS's grey for unknown cells. Only white is floor.")
        return is_floor
    return lightness > _MIDDLE_GREY


def _read_pixels(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """(rows, columns, 3) colours from 0 to 255, and (rows, columns) opacities from 0 to 1."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
            check_size(*opened.size, str(path))
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip instead of scale.
                image = Image.fromarray((np.asarray(image).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
            pixels = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise ConfigError(f"{path} has far more than {MAX_SIDE:,} pixels a side. Scale it down.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ConfigError(
            f"{path} cannot be read as an image ({shortened(str(error))}). Save it again as PNG."
        ) from None
    return pixels[..., :3], pixels[..., 3] / np.float32(_WHITE)


def is_ros_map(name: object) -> bool:
    return str(name).lower().endswith((".yaml", ".yml"))


class RosMap(BaseModel):
    """The keys of a map's YAML file, as ROS's map_server defines them."""

    image: str
    resolution: Annotated[FiniteFloat, Field(gt=0)]
    origin: tuple[FiniteFloat, FiniteFloat, float]
    """The position of the image's bottom left corner, and the yaw by which the image is rotated around it."""
    negate: bool = False
    free_thresh: _Share = 0.196
    occupied_thresh: _Share = 0.65
    mode: Literal["trinary", "scale", "raw"] = "trinary"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(yaml.safe_load(read_text(path)))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = f"{problem['loc'][0]}: {problem['msg'].lower()}" if problem["loc"] else "it holds no keys"
            raise ConfigError(
                f"{path} is no ROS map ({cause}). Give it `image: FILE`, `resolution: METRES` and "
                "`origin: [X, Y, YAW]`."
            ) from None
        except (yaml.YAMLError, ValueError) as error:
            raise yaml_problem(path, error) from None

    def grid(self, path: Path) -> tuple[np.ndarray, list[float]]:
        """The free cells, with the lowest y in the first row, and the position of the first cell's centre."""
        yaw = self.origin[2] if math.isfinite(self.origin[2]) else 0  # ROS saves "nan" if there is no orientation.
        free, first_centre = _rotated(self._free_pixels(path)[::-1], yaw)
        check_size(free.shape[1], free.shape[0], str(path))
        return free, (self.origin[:2] + first_centre * self.resolution).round(_DECIMALS).tolist()

    def image_beside(self, path: Path) -> Path:
        # A map that was copied from a robot still has the robot's path to its image.
        places = (path.parent / self.image, path.parent / Path(self.image).name)
        if (image := next(filter(Path.is_file, places), None)) is None:
            raise ConfigError(f"{path} names the image {shortened(self.image)}, which is not there. Put it beside it.")
        return image

    def _free_pixels(self, path: Path) -> np.ndarray:
        """Occupied cells, unknown ones and those between the two thresholds are all blocked."""
        colours, opacity = _read_pixels(self.image_beside(path))
        grey = _WHITE - colours.mean(axis=-1) if self.negate else colours.mean(axis=-1)
        occupancy = grey / 100 if self.mode == "raw" else (_WHITE - grey) / _WHITE
        is_free = (occupancy < self.free_thresh) & (occupancy <= self.occupied_thresh) & (opacity == 1)
        if self.mode == "trinary" and self.free_thresh <= _ROS_2_FREE_THRESHOLD:
            is_free &= grey != _ROS_UNKNOWN
        return is_free


def _rotated(free: np.ndarray, yaw: float) -> tuple[np.ndarray, np.ndarray]:
    """Resample the rotated map onto an upright grid. Return that, and its first centre in cells from the pivot."""
    from scipy import ndimage  # Late, since `--help` imports this module.

    turn = np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * free.shape[::-1] @ turn.T
    low, high = corners.round().min(axis=0), corners.round().max(axis=0)
    columns, rows = (high - low).astype(int)
    # SciPy counts (row, column), and in that order the same matrix turns the other way, as is needed here.
    offset = turn @ (low[::-1] + 0.5) - 0.5
    share = ndimage.affine_transform(np.float32(free), turn, offset, (rows, columns), order=1, mode="grid-constant")
    return share > _FREE_AFTER_ROTATING, low + 0.5
