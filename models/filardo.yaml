name: filardo
description: Filardo's variant of Hamilton's model. The chance of a change of regime depends on a leading indicator.
extends: hamilton

nodes:
  leading:
    description: The leading indicator's value in the period before.
    dim: 1
    given: true
  regime:
    description: Whether the economy is in recession or expanding. The indicator shifts the chance of a change.
    parents: [prev(regime), leading]
    softmax: learn
