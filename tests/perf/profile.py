"""Where a loop's time goes, by sampling. A tracing profiler would slow the Python code and not the tensors'."""

import signal
import time
from collections import Counter
from contextlib import contextmanager

INTERVAL_SECONDS = 0.005
#: The innermost frame whose file has one of these in its path decides a sample's part.
PARTS = {
    "Linear layers": ("victims/linear.py",),
    "Rest of the networks": ("victims/packed", "victims/pretrained.py", "victims/masked_lm.py", "victims/gradients"),
    "RMLM's head": ("rmlm/sampling.py",),
    "Tokenising": ("victims/hub_tokens.py", "victims/tokens.py"),
    "Tagging and WordNet": ("resources/wordnet.py", "resources/tagging.py"),
}
OTHER = "Search and engine"


def part_of(frame):
    while frame:
        for part, paths in PARTS.items():
            if any(path in frame.f_code.co_filename for path in paths):
                return part
        frame = frame.f_back
    return OTHER


@contextmanager
def sampled(classify=part_of):
    """Gives the seconds of each part, once the block has ended."""
    seconds = Counter()
    last = time.perf_counter()

    def sample(_, frame):
        # Signals wait until a native call returns, so each sample stands for all the time since the one before.
        nonlocal last
        now = time.perf_counter()
        seconds[classify(frame)] += now - last
        last = now

    earlier = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL_SECONDS, INTERVAL_SECONDS)
    try:
        yield seconds
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
