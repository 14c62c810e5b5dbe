name: ctc
description: >
  The topology of connectionist temporal classification. Symbol 0 is the blank. The input is the target's symbols and
  then one or more zeros; targets that are padded to one length share a plan, and run side by side.

# CTC gives every allowed move the weight 1, and a model file holds probabilities. So each allowed move has 1/4 here, and
# the rest leads to a dead end. The score of T frames is therefore CTC's log-likelihood, less log(2) + T log(4).

constants:
  symbols: 5

inputs:
  target: {list_of: symbols}

nodes:
  place:                      # which symbol of the target comes next, or is being said
    states: len(target)
    initial: {equals: 0}
    cases:
      - {when: prev(move) == 'fail', equals: 0}
      - {when: prev(move) == 'skip' or (prev(move) == 'next' and prev(phase) == 'symbol'),
         equals: "min(prev(place) + 1, len(target) - 1)"}
      - equals: prev(place)
  phase:                      # in the blank before that symbol, in the symbol itself, or at the dead end
    states: [blank, symbol, dead]
    initial: {table: [0.5, 0.5, 0], fixed: true}
    cases:
      - {when: prev(move) == 'fail', equals: "'dead'"}
      - {when: prev(move) == 'next' and prev(phase) == 'blank', equals: "'symbol'"}
      - {when: prev(move) == 'next', equals: "'blank'"}
      - equals: prev(phase)
  kind:                       # past the end; the last symbol; followed by the same symbol; followed by another
    states: 4
    equals: >
      0 if target[place] == 0 else
      1 if target[min(place + 1, len(target) - 1)] == 0 else
      2 if target[min(place + 1, len(target) - 1)] == target[place] else 3
  move:
    states: [stay, next, skip, stop, fail]
    parents: [phase, kind]
    fixed: true
    table:
      - [[0.25, 0, 0, 0.25, 0.5], [0.25, 0.25, 0, 0, 0.5], [0.25, 0.25, 0, 0, 0.5], [0.25, 0.25, 0, 0, 0.5]]
      - [[0, 0, 0, 0, 1], [0.25, 0.25, 0, 0.25, 0.25], [0.25, 0.25, 0, 0, 0.5], [0.25, 0.25, 0.25, 0, 0.25]]
      - [[0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1]]
  output:
    states: symbols
    equals: target[place] if phase == 'symbol' else 0
  scores:                     # the network's log-probability of each symbol
    observed: true
    parents: [output]
    soft_evidence: {values: logs}

until: move == 'stop'
