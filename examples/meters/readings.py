"""Prints made-up hourly readings of smart meters, as CSV for task.toml.

Each meter has 100 readings. Some are installed late, and each misses an hour now and then.
"""

import argparse
import itertools
import math
import random

READINGS = 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("meters", type=int, nargs="?", default=10_000)
rng = random.Random(0)
print("client,tick,value,region,heating")
for meter in range(parser.parse_args().meters):
    region = rng.choice(["north", "south", "east", "west"])
    heating = "electric" if rng.random() < 0.3 else "other"
    typical = rng.uniform(200, 600) * (3 if heating == "electric" else 1)
    first = rng.randrange(12) if rng.random() < 0.1 else 0
    ticks = (tick for tick in itertools.count(first) if rng.random() > 0.01)
    for tick in itertools.islice(ticks, READINGS):
        evening = 1 + 0.5 * math.cos((tick - 19) * math.tau / 24)
        value = round(typical * evening * rng.uniform(0.7, 1.3))
        print(f"meter-{meter},{tick},{value},{region},{heating}")
