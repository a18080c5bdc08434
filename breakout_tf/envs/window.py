"""A window that shows screens and reads the arrow keys."""

import os

import numpy as np

from breakout_tf.errors import BreakoutError

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

__all__ = ["Window", "pygame"]

ZOOM, CAPTION_HEIGHT = 3, 40
ARROW_KEYS = {pygame.K_LEFT: "LEFT", pygame.K_RIGHT: "RIGHT"}


class Window:
    def __init__(self, shape: tuple[int, ...], fps: int) -> None:
        # No OpenGL: loading Mesa's drivers beside TensorFlow can crash the process.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        try:
            pygame.display.init()
            # With no display, SDL falls back to a headless driver.
            is_headless = pygame.display.get_driver() in ("offscreen", "dummy")
            if is_headless and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error
        except pygame.error:
            pygame.display.quit()
            raise BreakoutError(
                "There is no display to open a window on. Use --video FILE to write an MP4 or "
                "a GIF, or bt.watch in a notebook."
            ) from None
        pygame.font.init()
        pygame.display.set_caption("breakout-tf")
        self.size, self.fps = (shape[1] * ZOOM, shape[0] * ZOOM), fps
        self.is_open = True
        self._surface = pygame.display.set_mode((self.size[0], self.size[1] + CAPTION_HEIGHT))
        self._font, self._clock = pygame.font.Font(None, 26), pygame.time.Clock()

    def show(self, screen: np.ndarray, caption: str = "") -> str | None:
        """Draw, wait for the next frame, and return the pressed arrow key: LEFT, RIGHT or None."""
        image = pygame.surfarray.make_surface(screen.swapaxes(0, 1))
        self._surface.fill((30, 30, 30))
        self._surface.blit(pygame.transform.scale(image, self.size), (0, 0))
        self._surface.blit(self._font.render(caption, True, "white"), (10, self.size[1] + 11))
        pygame.display.flip()
        self._clock.tick(self.fps)
        events = pygame.event.get()
        pressed_keys = [event.key for event in events if event.type == pygame.KEYDOWN]
        if pygame.K_ESCAPE in pressed_keys or any(event.type == pygame.QUIT for event in events):
            self.is_open = False
        held_keys = pygame.key.get_pressed()
        return next(
            (name for key, name in ARROW_KEYS.items() if held_keys[key] or key in pressed_keys),
            None,
        )

    def close(self) -> None:
        pygame.display.quit()
