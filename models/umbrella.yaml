name: umbrella
description: The smallest example. Rain is hidden, and all we see is whether someone brings an umbrella.

nodes:
  rain:
    description: Whether it rains today, which we cannot see. The weather tends to stay as it was.
    states: [dry, wet]
    parents: [prev(rain)]
    initial: {table: [0.5, 0.5]}
    table: [[0.7, 0.3],     # after a dry day
            [0.3, 0.7]]     # after a wet day
  umbrella:
    description: Whether someone brings an umbrella, as they mostly do when it rains.
    states: 2
    observed: true
    parents: [rain]
    table: [[0.8, 0.2],
            [0.1, 0.9]]
  wet_days:
    description: How long it has rained, counted up to three days.
    states: 4
    initial: {equals: 0}
    equals: min(prev(wet_days) + 1, 3) if rain == 'wet' else 0
  humidity:
    description: The humidity of the air in per cent, which is higher on wet days.
    dim: 1
    observed: true
    parents: [rain]
    gaussian: {means: [[40], [80]], variances: [[100], [50]]}
