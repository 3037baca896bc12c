"""How long "eventually" is, and polling for it."""

import time

# Generous, because a sanitized build on a loaded machine must pass. Only a failure waits this long.
PATIENCE = 30.0


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
