"""Memory in a Jupyter kernel: over one long run with the live plot, or over many trainers.

python benchmarks/memory.py long-run|many-trainers
"""

import json
import sys

from common import ROOT, run_in_notebook, write_results

SETUP_CODE = """
import json, threading, time, psutil, breakout_tf as bt
process, samples = psutil.Process(), []

def record_sample(count):
    samples.append([count, round(process.memory_info().rss / 1e6), process.num_threads()])
"""
CELLS = {
    "long-run": f"""
trainer = bt.Trainer("fast", {str(ROOT / "runs" / "long")!r}, steps=30_000_000)

def sample_periodically():
    while True:
        time.sleep(60)
        record_sample(trainer.steps)

threading.Thread(target=sample_periodically, daemon=True).start()
trainer.train()
record_sample(trainer.steps)
""",
    "many-trainers": """
for count in range(1, 21):
    trainer = bt.Trainer("fast", parallel_games=8)
    trainer.train(1_500)
    record_sample(count)
""",
}

if __name__ == "__main__":
    output = run_in_notebook(SETUP_CODE + CELLS[sys.argv[1]] + "print(json.dumps(samples))")
    write_results(f"memory-{sys.argv[1]}", {"count, MB and threads": json.loads(output)})
