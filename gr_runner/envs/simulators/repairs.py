"""Patches for bugs in simulator libraries. Each applies to this process, once its library has been imported."""

import enum
import functools
import sys
import types

import numpy as np

from gr_runner.tools import console


def repair_libraries() -> None:
    if "mujoco" in sys.modules:
        _warn_without_a_log_file()
    if "gymnasium_robotics" in sys.modules:
        _compare_joint_types_as_numbers()
    if "highway_env" in sys.modules:
        _draw_under_the_dummy_driver()


@functools.cache
def _warn_without_a_log_file() -> None:
    """Unless it is given a handler, MuJoCo writes each warning to MUJOCO_LOG.TXT in the user's folder."""
    import mujoco

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda text: console.warn(f"MuJoCo: {text}"))


@functools.cache
def _compare_joint_types_as_numbers() -> None:
    """gymnasium-robotics asserts `joint_type in (HINGE, SLIDE)`, which stops Fetch, Hand and Kitchen.

    The joint type is a NumPy integer, and since MuJoCo's enums stopped being equal to those, it is in no such tuple.
    So the one module that asks gets a MuJoCo whose joint types are plain integers.
    """
    import mujoco
    from gymnasium_robotics.utils import mujoco_utils

    hinge = mujoco.mjtJoint.mjJNT_HINGE
    if np.int32(int(hinge)) in (hinge,):
        return
    numbers = {name: int(member) for name, member in mujoco.mjtJoint.__members__.items()}
    mujoco_utils.mujoco = types.SimpleNamespace(**{**vars(mujoco), "mjtJoint": enum.IntEnum("mjtJoint", numbers)})


@functools.cache
def _draw_under_the_dummy_driver() -> None:
    """highway-env draws nothing under SDL_VIDEODRIVER=dummy, the usual setting of servers, although it could."""
    from highway_env.envs.common.graphics import EnvViewer

    display = EnvViewer.display

    def display_anyway(viewer: EnvViewer) -> None:
        viewer.enabled = True
        display(viewer)

    EnvViewer.display = display_anyway
