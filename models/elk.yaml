name: elk
description: >
  An animal's movement. Each behaviour has its own step lengths and turning angles, and the distance to water
  changes the chance of switching.

constants:
  behaviours: 2

nodes:
  water:
    description: The distance to water, in standard deviations from its mean.
    dim: 1
    given: true
  behaviour:
    description: What the animal is doing, such as resting or travelling. Water nearby shifts the chance of a change.
    states: behaviours
    parents: [prev(behaviour), water]
    initial: {parents: [], table: learn}
    softmax: learn
  step:
    description: How far the animal has moved since the last position.
    dim: 1
    observed: true
    parents: [behaviour]
    gamma: {zero_mass: learn} # a gamma distribution cannot give a step of exactly 0
  angle:
    description: How far it has turned, in radians.
    dim: 1
    observed: true
    parents: [behaviour]
    von_mises: learn
