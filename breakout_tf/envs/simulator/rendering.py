"""Draws a simulated game as the downsampled grayscale frame that the emulator gives.

A frame's pixel is the mean of a square of screen pixels, and only the pixels that an object
touches are recomputed.
"""

import numpy as np

from breakout_tf.envs.jit import jit
from breakout_tf.envs.simulator import rules
from breakout_tf.envs.simulator.rules import Game

CROP_TOP, CROP_LEFT, CROP_WIDTH = 32, 8, 144  # Screen coordinates of a frame.
PADDLE_TOP_ROW, PADDLE_HEIGHT, PADDLE_COLUMN_OFFSET = 189, 4, -47
LAST_ROW, LAST_ROW_END_COLUMN = 195, 56  # The picture ends partway through this scanline.
# The console sets one color per scanline, so the ball takes the gray of the row that it is in.
ROW_GRAYS = np.repeat(
    [142, 110, 129, 131, 148, 124, 85, 110], [rules.WALL_TOP_ROW, *[rules.BRICK_HEIGHT] * 6, 117]
)

type Rectangle = tuple[int, int, int, int]  # Top, bottom, left and right, half-open.
EMPTY = (0, 0, 0, 0)


@jit
def draw_frame(game: Game, drawn_bricks: np.ndarray, wall: np.ndarray, frame: np.ndarray) -> None:
    """`wall` is the frame of `drawn_bricks` alone. Both are caches, which this updates."""
    for row in range(rules.BRICK_ROWS):
        for column in range(rules.BRICK_COLUMNS):
            if drawn_bricks[row, column] != game.bricks[row, column]:
                drawn_bricks[row, column] = game.bricks[row, column]
                draw_region(game, EMPTY, EMPTY, get_brick_rectangle(row, column), wall)
    wall_pixels, frame_pixels = wall.reshape(-1), frame.reshape(-1)
    for index in range(len(wall_pixels)):
        frame_pixels[index] = wall_pixels[index]
    x, y = game.ball_x // rules.SUBPIXELS, game.ball_y // rules.SUBPIXELS
    ball = rules.get_ball_rectangle(x, y) if y else EMPTY
    left = game.paddle_x + PADDLE_COLUMN_OFFSET
    paddle = (PADDLE_TOP_ROW, PADDLE_TOP_ROW + PADDLE_HEIGHT, left, left + 2 * game.half_width)
    draw_region(game, ball, paddle, ball, frame)
    draw_region(game, ball, paddle, paddle, frame)


@jit
def draw_region(
    game: Game, ball: Rectangle, paddle: Rectangle, region: Rectangle, frame: np.ndarray
) -> None:
    """Each halving rounds, so a coarse pixel is the mean of four rounded means."""
    height, width = frame.shape
    scale = CROP_WIDTH // width
    top, bottom = region[0] - CROP_TOP, region[1] - CROP_TOP
    left, right = region[2] - CROP_LEFT, region[3] - CROP_LEFT
    for row in range(max(top // scale, 0), min((bottom - 1) // scale + 1, height)):
        for column in range(max(left // scale, 0), min((right - 1) // scale + 1, width)):
            y, x, total = CROP_TOP + row * scale, CROP_LEFT + column * scale, 0
            for block_y in range(y, y + scale, 2):
                for block_x in range(x, x + scale, 2):
                    total += compute_block_mean(game, ball, paddle, block_y, block_x)
            frame[row, column] = total if scale == 2 else (total + 2) // 4


@jit
def compute_block_mean(game: Game, ball: Rectangle, paddle: Rectangle, y: int, x: int) -> int:
    """The rounded mean of the 2x2 screen pixels at (`y`, `x`)."""
    total = 0
    for row in range(y, y + 2):
        for column in range(x, x + 2):
            is_visible = row < LAST_ROW or (row == LAST_ROW and column < LAST_ROW_END_COLUMN)
            if is_visible and (
                contains_pixel(paddle, row, column)
                or contains_pixel(ball, row, column)
                or rules.has_brick_at(game, row, column)
            ):
                total += ROW_GRAYS[row]
    return (total + 2) // 4


@jit
def contains_pixel(rectangle: Rectangle, row: int, column: int) -> bool:
    return rectangle[0] <= row < rectangle[1] and rectangle[2] <= column < rectangle[3]


@jit
def get_brick_rectangle(row: int, column: int) -> Rectangle:
    bottom = rules.WALL_BOTTOM_ROW + 1 - row * rules.BRICK_HEIGHT
    left = rules.WALL_LEFT_COLUMN + column * rules.BRICK_WIDTH
    return bottom - rules.BRICK_HEIGHT, bottom, left, left + rules.BRICK_WIDTH
