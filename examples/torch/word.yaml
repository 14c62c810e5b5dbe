name: word
description: One spoken digit, which runs left to right through its states. A network scores every state of every digit.

constants:
  length: 4

inputs:
  digit: {one_of: 10}

nodes:
  place:
    states: length
    initial: {equals: 0}
    equals: min(prev(place) + prev(moves_on), length - 1)
  moves_on:
    states: 2
    table: [0.8, 0.2]
  state:
    states: 10 * length
    equals: digit * length + place
  scores:
    observed: true
    parents: [state]
    soft_evidence: {values: logs}

until: moves_on and place == length - 1
