name: elk
description: >
  An animal's movement. Each behaviour has its own step lengths and turning angles, and the distance to water
  changes the chance of switching.

constants:
  behaviours: 2

nodes:
  water:                      # the distance to it, in standard deviations from the mean
    dim: 1
    given: true
  behaviour:
    states: behaviours
    parents: [prev(behaviour), water]
    initial: {parents: [], table: learn}
    softmax: learn
  step:
    dim: 1
    observed: true
    parents: [behaviour]
    gamma: {zero_mass: learn} # a gamma distribution cannot give a step of exactly 0
  angle:                      # in radians
    dim: 1
    observed: true
    parents: [behaviour]
    von_mises: learn
