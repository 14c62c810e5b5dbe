name: word-loop
description: The coupled HMM without a transcript. Words follow one another by a bigram, so it recognises what is said.
extends: chmm

constants:
  # Only transcripts can teach which word is which. `dbnav fit` trains this model on them first, and the loop takes
  # over every distribution of the same name.
  trained_as: chmm

inputs: null                  # null removes what the base has

roles:
  transcript: null
  position: null
  word: spoken
  word_start: word_start
  teacher: trained_as

plates:
  stream:
    nodes:
      word:
        description: The word that is being said. Both streams read the same node, so they agree.
        equals: spoken
      state_pos:
        description: How far the stream has come through the word. It stays or moves one state on, and starts again with
          each word.
        equals: 0 if word_start else min(prev(state_pos) + prev(state_trans), length - 1)
      word_pos: null
      word_trans: null
      last_word: null
      leading: null

nodes:
  word_start:
    description: Whether a new word begins in this frame.
    states: 2
    initial: {equals: 1}
    equals: prev(word_end)
  spoken:
    description: The word that is being said. Each new word is drawn given the one before.
    states: words
    initial: {table: learn, prior: 1}   # a prior keeps possible what training never saw
    cases:
      - {when: word_start, parents: [prev(spoken)], table: learn, prior: 1}
      - equals: prev(spoken)
  word_end:
    description: Whether the word ends here, which takes both streams leaving their last states at once.
    states: 2
    equals: all(stream.last_state, stream.state_trans)
  eos:
    description: The end of the recording. After each word, a coin says whether it was the last.
    cases:
      - {when: word_end, parents: [spoken], table: learn, prior: 1}
      - equals: 0
  word_advance: null

clusters: null
