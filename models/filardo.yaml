name: filardo
description: Filardo's variant of Hamilton's model. The chance of a change of regime depends on a leading indicator.
extends: hamilton

nodes:
  leading:                    # the indicator's value in the period before
    dim: 1
    given: true
  regime:
    parents: [prev(regime), leading]
    softmax: learn
