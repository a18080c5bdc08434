"""The rules of Atari Breakout, one frame at a time, in the cartridge's coordinates.

They were fitted to the emulator of ale-py 0.12.1, and the tests compare the two.
"""

from typing import Any

import numpy as np

from breakout_tf.envs.jit import jit

NOOP, FIRE, RIGHT, LEFT = range(4)
CEILING, PADDLE, BRICK = range(3)  # What the ball touched last.
SUBPIXELS = 256  # Ball positions and velocities are fixed-point numbers.
LIVES = 5

BRICK_ROWS, BRICK_COLUMNS, BRICK_HEIGHT, BRICK_WIDTH = 6, 18, 6, 8
BRICK_POINTS = (1, 1, 4, 4, 7, 7)  # By row, from the bottom.
WALL_POINTS = BRICK_COLUMNS * sum(BRICK_POINTS)
FIRST_FAST_ROW = 3
WALL_TOP_ROW, WALL_BOTTOM_ROW, WALL_LEFT_COLUMN = 57, 92, 8  # Screen coordinates.
BRICK_ORIGIN_X, BRICK_ORIGIN_Y = 57, 85  # Ball coordinates of the bottom left brick.
BALL_COLUMN_OFFSET, BALL_WIDTH = -49, 2

LEFT_WALL_X, LEFT_WALL_END_Y, RIGHT_WALL_X, RIGHT_WALL_END_Y = 56, 186, 200, 185
CEILING_Y, SERVE_Y, PADDLE_TOP_Y, PADDLE_BOTTOM_Y, MISS_Y = 24, 112, 177, 183, 208
SERVES = ((128, -1), (128, 1), (192, -1), (64, 1))  # x and direction, by frame count modulo 4.

PADDLE_START_X, PADDLE_MIN_X, PADDLE_MAX_X, PADDLE_ORIGIN_X = 146, 55, 191, 235
LARGE_HALF_WIDTH, SMALL_HALF_WIDTH, INNER_HALF_WIDTH, CENTER_JUMP = 8, 6, 4, 4
MAX_PADDLE_HITS, FAST_HIT_COUNT = 12, 16
# The (x, y) speeds off the paddle's inner and outer zones, by hit_count // 4.
PIXEL_SPEEDS: list[list[tuple[float, float]]] = [
    [(1, 1.5), (1.5, 1)],
    [(0.5, 2), (1.5, 2)],
    [(2, 1), (2, 1)],
    [(2, 2), (2, 2)],
    [(2, 3.375), (2, 3.375)],
]
SPEEDS = np.multiply(PIXEL_SPEEDS, SUBPIXELS).astype(np.int32)

# The controller is a potentiometer. This is the cartridge's reading at each knob position.
KNOB_START, KNOB_STEP = 50, 3
# fmt: off
KNOB_READINGS = np.array([
    0, 0, 0, 0, 0, 0, 0, 0, 0, 12, 12, 16, 18, 18, 22, 24, 24, 26, 28, 30,
    32, 34, 34, 38, 40, 40, 44, 46, 46, 48, 50, 52, 54, 56, 58, 60, 62, 64, 66, 68,
    68, 72, 74, 74, 76, 80, 80, 82, 84, 86, 88, 90, 92, 94, 96, 98, 100, 102, 104, 106,
    108, 108, 112, 114, 114, 116, 120, 120, 122, 126, 126, 128, 130, 132, 134, 136, 138, 140,
    142, 144, 146, 148, 150, 152, 154, 154, 158, 160, 160, 164, 166, 166, 168, 172, 172, 174,
    178, 178, 180, 182, 184,
])
# fmt: on

# Checkpoints store arrays of this dtype, so a change to it is a change of the stored format.
GAME_DTYPE = np.dtype(
    [
        ("ball_x", "<i4"),
        ("ball_y", "<i4"),  # Below SUBPIXELS, there is no ball.
        ("velocity_x", "<i4"),
        ("velocity_y", "<i4"),
        ("last_contact", "<i4"),
        ("hit_count", "<i4"),
        ("paddle_x", "<i4"),
        ("half_width", "<i4"),
        ("knob", "<i4"),
        ("noop_frames", "<i4"),  # Before the episode's first frame. They select the serve.
        ("frame_count", "<i4"),
        ("lives", "<i4"),
        ("score", "<i4"),
        ("second_wall_due", "<i4"),
        ("last_action", "<i4"),
        ("bricks", "u1", (BRICK_ROWS, BRICK_COLUMNS)),
    ]
)
type Game = Any  # One record of GAME_DTYPE.


@jit
def reset_game(game: Game, noop_frames: int) -> None:
    game.ball_x = game.ball_y = game.score = game.second_wall_due = 0
    game.paddle_x, game.knob, game.last_action = PADDLE_START_X, KNOB_START, NOOP
    game.noop_frames, game.frame_count, game.lives = noop_frames, 0, LIVES
    remove_ball(game)
    restore_wall(game)


@jit
def advance_frame(game: Game, action: int) -> None:
    """Every collision uses the positions from the start of the frame."""
    x, y = game.ball_x // SUBPIXELS, game.ball_y // SUBPIXELS
    if game.second_wall_due:  # The cartridge checks no collisions in this frame.
        game.second_wall_due = 0
        restore_wall(game)
    else:
        resolve_collisions(game, x, y)
    if y == 0 and action == FIRE:
        serve_ball(game)
    move_paddle(game, action)
    game.ball_x += game.velocity_x
    game.ball_y += game.velocity_y
    game.frame_count += 1


@jit
def resolve_collisions(game: Game, x: int, y: int) -> None:
    if game.last_contact != BRICK and overlaps_brick(game, x, y):
        collide_with_brick(game, x, y)
    if game.last_contact != PADDLE and PADDLE_TOP_Y <= y <= PADDLE_BOTTOM_Y:
        collide_with_paddle(game, x)
    if x <= LEFT_WALL_X and y <= LEFT_WALL_END_Y:
        game.velocity_x = abs(game.velocity_x)
    if x >= RIGHT_WALL_X and y <= RIGHT_WALL_END_Y:
        game.velocity_x = -abs(game.velocity_x)
    if 0 < y <= CEILING_Y:
        game.velocity_y = abs(game.velocity_y)
        game.last_contact, game.half_width = CEILING, SMALL_HALF_WIDTH
    if y >= MISS_Y:
        game.lives -= 1
        remove_ball(game)


@jit
def collide_with_brick(game: Game, x: int, y: int) -> None:
    """Only the brick at the ball's coordinates can break, whichever one the ball overlaps."""
    row = max(min((BRICK_ORIGIN_Y - y) // BRICK_HEIGHT, BRICK_ROWS - 1), 0)
    column = (x - BRICK_ORIGIN_X - (row == BRICK_ROWS - 1)) // BRICK_WIDTH
    column = max(min(column, BRICK_COLUMNS - 1), 0)
    if not game.bricks[row, column]:
        return
    game.bricks[row, column] = 0
    game.score += BRICK_POINTS[row]
    speed_y = abs(game.velocity_y)
    if row >= FIRST_FAST_ROW:
        game.hit_count = FAST_HIT_COUNT
        speed_x, speed_y = SPEEDS[FAST_HIT_COUNT // 4, 0]
        game.velocity_x = speed_x if game.velocity_x > 0 else -speed_x
    game.velocity_y = speed_y if game.last_contact == PADDLE else -speed_y
    game.last_contact = BRICK


@jit
def collide_with_paddle(game: Game, x: int) -> None:
    offset = x - game.paddle_x - game.half_width
    if not -game.half_width < offset <= game.half_width + 1:
        return
    if offset == 0:
        game.ball_x -= SUBPIXELS * (CENTER_JUMP if game.velocity_x > 0 else -CENTER_JUMP)
    if game.hit_count < MAX_PADDLE_HITS:
        game.hit_count += 1
    speed_x, speed_y = SPEEDS[game.hit_count // 4, int(abs(offset) > INNER_HALF_WIDTH)]
    game.velocity_x, game.velocity_y = speed_x if offset > 0 else -speed_x, -speed_y
    game.last_contact = PADDLE
    game.second_wall_due = game.score == WALL_POINTS


@jit
def serve_ball(game: Game) -> None:
    """The fractional parts of the position carry over from the previous ball."""
    x, direction = SERVES[(game.noop_frames + game.frame_count) % len(SERVES)]
    game.ball_x = x * SUBPIXELS + game.ball_x % SUBPIXELS
    game.ball_y += SERVE_Y * SUBPIXELS
    game.velocity_x, game.velocity_y = direction * SUBPIXELS, SUBPIXELS


@jit
def remove_ball(game: Game) -> None:
    game.ball_y %= SUBPIXELS
    game.velocity_x = game.velocity_y = game.hit_count = 0
    game.last_contact, game.half_width = CEILING, LARGE_HALF_WIDTH


@jit
def move_paddle(game: Game, action: int) -> None:
    """The paddle moves half of the way to the knob's position, which then takes the action."""
    paddle_x = (game.paddle_x + PADDLE_ORIGIN_X - KNOB_READINGS[game.knob]) // 2
    game.paddle_x = max(min(paddle_x, PADDLE_MAX_X), PADDLE_MIN_X)
    knob = game.knob + KNOB_STEP * (int(action == LEFT) - int(action == RIGHT))
    game.knob = max(min(knob, len(KNOB_READINGS) - 1), 0)


@jit
def restore_wall(game: Game) -> None:
    for row in range(BRICK_ROWS):
        for column in range(BRICK_COLUMNS):
            game.bricks[row, column] = 1


@jit
def get_ball_rectangle(x: int, y: int) -> tuple[int, int, int, int]:
    """Top, bottom, left and right on the screen, half-open. It is taller at the wall's edge."""
    top, bottom = y + (8 if y <= 84 else 9), y + (12 if y <= 80 else 13)
    return top, bottom, x + BALL_COLUMN_OFFSET, x + BALL_COLUMN_OFFSET + BALL_WIDTH


@jit
def has_brick_at(game: Game, screen_row: int, screen_column: int) -> bool:
    row = (WALL_BOTTOM_ROW - screen_row) // BRICK_HEIGHT
    column = (screen_column - WALL_LEFT_COLUMN) // BRICK_WIDTH
    return 0 <= row < BRICK_ROWS and 0 <= column < BRICK_COLUMNS and game.bricks[row, column] != 0


@jit
def overlaps_brick(game: Game, x: int, y: int) -> bool:
    """The ball is smaller than a brick, so its corners suffice."""
    top, bottom, left, right = get_ball_rectangle(x, y)
    return (
        has_brick_at(game, top, left)
        or has_brick_at(game, top, right - 1)
        or has_brick_at(game, bottom - 1, left)
        or has_brick_at(game, bottom - 1, right - 1)
    )
