"""A video that only miscounts its frames is healthy, and one that is cut short is not."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmseg_consensus import UserError
from mmseg_consensus.inference.video import Video

FRAMES = 40


def written(suffix):
    path, rng = Path(f'clip.{suffix}'), np.random.default_rng(0)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*'MJPG'), 10, (64, 48))
    for _ in range(FRAMES):
        writer.write(rng.integers(256, size=(48, 64, 3), dtype=np.uint8))
    writer.release()
    return path


def test_a_wrong_frame_count_is_no_damage():
    path = written('mkv')
    four, nine = (b'\x44\x89\x88' + struct.pack('>d', ms) for ms in (4000, 9000))  # Duration
    path.write_bytes(path.read_bytes().replace(four, nine))  # as with a longer sound track
    video = Video(path)
    assert video.estimate == 90 and len(list(video)) == FRAMES


@pytest.mark.parametrize('filled', [False, True], ids=['cut', 'unfinished download'])
@pytest.mark.parametrize('suffix', ['avi', 'mkv'])
def test_a_truncated_video_is_reported_after_its_frames(suffix, filled):
    path = written(suffix)
    assert len(list(Video(path))) == FRAMES
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3].ljust(len(whole) * filled, b'\0'))
    frames = []
    with pytest.raises(UserError, match='damaged'):
        frames.extend(Video(path))
    assert FRAMES // 2 < len(frames) < FRAMES
