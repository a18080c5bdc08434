"""A small Breakout in PyGame, as the Gymnasium environment `PyGameBreakout-v0`."""

import math
from typing import Any

import gymnasium
import numpy as np

from breakout_tf.envs.window import Window, pygame
from breakout_tf.errors import BreakoutError

SIZE = 168  # Twice 84, so that frames are exact 2x2 means.
COLUMNS, BRICK_WIDTH, BRICK_HEIGHT, WALL_TOP = 8, 21, 8, 24
ROW_COLORS = ((200, 72, 72), (198, 108, 58), (162, 162, 42), (72, 160, 72), (66, 114, 200))
BRICK_COUNT = COLUMNS * len(ROW_COLORS)
PADDLE_WIDTH, PADDLE_HEIGHT, PADDLE_TOP, PADDLE_SPEED = 32, 4, 156, 7  # Speeds in pixels a step.
BALL_RADIUS, BALL_SPEED = 2, 7
MAX_ANGLE, MIN_ANGLE = math.radians(55), math.radians(8)  # Bounce angles from the vertical.
FRAMES_PER_STEP, STEPS_PER_SECOND, MAX_STEPS = 4, 15, 10_000
RIGHT, LEFT = 0, 1


class PyGameBreakout(gymnasium.Env):
    """Action 0 moves right and 1 moves left. One life, and a point for each of the 40 bricks."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": STEPS_PER_SECOND}  # noqa: RUF012

    def __init__(
        self,
        render_mode: str | None = None,
        sticky: float = 0.0,
        frames_per_step: int = FRAMES_PER_STEP,
        max_frames: int = MAX_STEPS * FRAMES_PER_STEP,
    ) -> None:
        self.render_mode, self.sticky = render_mode, sticky
        self.frames_per_step, self.max_frames = frames_per_step, max_frames
        self.action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        # The surface draws directly into this array. It holds the wall between steps.
        self._pixels = np.zeros((SIZE, SIZE, 3), np.uint8)
        self._surface = pygame.image.frombuffer(self._pixels.data, (SIZE, SIZE), "RGB")
        self._window: Window | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.bricks = {(row, column) for row in range(len(ROW_COLORS)) for column in range(COLUMNS)}
        for row, column in self.bricks:
            self._surface.fill(ROW_COLORS[row], _get_brick_rectangle(row, column))
        self.paddle_x = self.ball_x = self.np_random.uniform(PADDLE_WIDTH, SIZE - PADDLE_WIDTH)
        self.ball_y: float = PADDLE_TOP - BALL_RADIUS
        self._launch_ball(self.np_random.uniform(-1, 1))
        self._frame_count, self._action = 0, RIGHT
        return self._draw_screen(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if not self.action_space.contains(action):
            raise BreakoutError(f"Invalid action {action!r}: 0 moves right and 1 moves left.")
        bricks_before = len(self.bricks)
        for _ in range(self.frames_per_step):
            if not self.sticky or self.np_random.random() >= self.sticky:
                self._action = action
            self._advance_frame()
        self._frame_count += self.frames_per_step
        terminated = self.ball_y > PADDLE_TOP + PADDLE_HEIGHT + BALL_RADIUS or not self.bricks
        truncated = self._frame_count >= self.max_frames and not terminated
        return (
            self._draw_screen(),
            float(bricks_before - len(self.bricks)),
            terminated,
            truncated,
            {},
        )

    def render(self) -> Any:
        return self._screen if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None

    def _launch_ball(self, offset: float) -> None:
        """Send the ball up from `offset`: -1 is the paddle's left end and 1 its right."""
        # Never straight up, where it would bounce forever in an empty column.
        angle = math.copysign(MIN_ANGLE + abs(offset) * (MAX_ANGLE - MIN_ANGLE), offset)
        speed = BALL_SPEED / FRAMES_PER_STEP
        self._velocity_x, self._velocity_y = speed * math.sin(angle), -speed * math.cos(angle)

    def _advance_frame(self) -> None:
        velocity = PADDLE_SPEED / FRAMES_PER_STEP * (1 if self._action == RIGHT else -1)
        self.paddle_x = min(
            max(self.paddle_x + velocity, PADDLE_WIDTH / 2), SIZE - PADDLE_WIDTH / 2
        )

        # One axis at a time, so that the ball bounces off the side of a brick that it hits.
        x = self.ball_x + self._velocity_x
        if not BALL_RADIUS <= x <= SIZE - BALL_RADIUS or self._break_brick(x, self.ball_y):
            self._velocity_x *= -1
        else:
            self.ball_x = x
        y = self.ball_y + self._velocity_y
        offset = (self.ball_x - self.paddle_x) / (PADDLE_WIDTH / 2 + BALL_RADIUS)
        if y < BALL_RADIUS or self._break_brick(self.ball_x, y):
            self._velocity_y *= -1
        elif self._velocity_y > 0 and PADDLE_TOP - BALL_RADIUS <= y <= PADDLE_TOP + PADDLE_HEIGHT:
            self.ball_y = y
            if abs(offset) <= 1:
                self._launch_ball(offset)
        else:
            self.ball_y = y

    def _break_brick(self, x: float, y: float) -> bool:
        brick = int((y - WALL_TOP) // BRICK_HEIGHT), int(x // BRICK_WIDTH)
        if brick not in self.bricks:
            return False
        self.bricks.remove(brick)
        self._surface.fill("black", _get_brick_rectangle(*brick))
        return True

    def _draw_screen(self) -> np.ndarray:
        self._screen = self._pixels.copy()
        surface = pygame.image.frombuffer(self._screen.data, (SIZE, SIZE), "RGB")
        paddle_left = round(self.paddle_x) - PADDLE_WIDTH // 2
        surface.fill((200, 200, 200), (paddle_left, PADDLE_TOP, PADDLE_WIDTH, PADDLE_HEIGHT))
        corner = round(self.ball_x) - BALL_RADIUS, round(self.ball_y) - BALL_RADIUS
        surface.fill((255, 255, 255), (*corner, 2 * BALL_RADIUS, 2 * BALL_RADIUS))
        if self.render_mode == "human":
            self._window = self._window or Window(self._screen.shape, STEPS_PER_SECOND)
            self._window.show(self._screen)
        return self._screen


def _get_brick_rectangle(row: int, column: int) -> tuple[int, int, int, int]:
    return column * BRICK_WIDTH, WALL_TOP + row * BRICK_HEIGHT, BRICK_WIDTH - 1, BRICK_HEIGHT - 1
