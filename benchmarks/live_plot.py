"""What the live plot costs in a notebook: python benchsamples/live_plot.py [--seconds 180]

Two runs differ by more than the plot costs. So one run skips every other drawing, and each
interval that begins with a drawing is compared with the next, which does not.
"""

import argparse
import json

import numpy as np
from common import run_in_notebook, write_results
from scipy.stats import sem

CODE = """
import time
import breakout_tf as bt
from breakout_tf.visualization.progress import LivePlot

samples, draw = [], LivePlot.draw

def draw_every_other_time(plot):
    samples.append([time.perf_counter(), plot.trainer.steps])
    if len(samples) % 2:
        draw(plot)

LivePlot.draw = draw_every_other_time
bt.Trainer("fast", minutes={minutes}).train()
print(samples)
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180)
    samples = json.loads(run_in_notebook(CODE.format(minutes=parser.parse_args().seconds / 60)))
    # The first two intervals include tracing, and the end of the run truncates the last.
    seconds, steps = np.diff(samples[2:-1], axis=0).T
    rates = (steps / seconds)[: len(steps) // 2 * 2]
    drawn, skipped = rates.reshape(-1, 2).T
    slowdowns = 100 * (1 - drawn / skipped)
    results = {
        "pairs": len(slowdowns),
        "steps per second with the plot": round(drawn.mean()),
        "steps per second without": round(skipped.mean()),
        "percent slower": round(slowdowns.mean(), 1),
        "standard error": round(sem(slowdowns), 1),
    }
    write_results("live-plot", results)
