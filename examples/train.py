"""A perceptron on two ranks learns which points lie inside a circle.

Each rank has half of the hidden units.
"""

import numpy as np

import pirogue
from pirogue import ops

random = np.random.default_rng(1)

b = pirogue.Builder(mesh="tp=2")
x = b.input("x", "f32", [None, 2])
up = b.parameter("up", random.normal(0, 1, (2, 64))).shard("[_, tp]")
down = b.parameter("down", random.normal(0, 0.1, (64, 2))).shard("[tp, _]")
logits = ops.relu(x @ up + b.parameter("bias", random.normal(0, 1, 64))) @ down
b.output("loss", ops.cross_entropy(logits, b.input("inside", "i64", [None])).mean())

session = pirogue.Session(b.build(), minimize="loss", optimizer="adam:lr=0.02")
for step in range(501):
    points = random.normal(0, 1, (256, 2))
    (loss,) = session.run({"x": points, "inside": np.hypot(*points.T) < 1.2})
    if step % 100 == 0:
        print(f"step {step}: loss {loss:.4f}")
