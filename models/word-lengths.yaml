name: word-lengths
description: A word model in which longer words have more states. A list constant, indexed by the word, says how many.

constants:
  words: [oh, two, seven]
  lengths: [1, 2, 4]
  first_state: [0, 1, 3]      # the sum of the lengths before each word

inputs:
  sentence: {list_of: words}

roles: {transcript: sentence, vocabulary: words, position: word_pos, word: word, word_state: state_pos}

nodes:
  word_pos:
    description: Which word of the sentence is being said, counting from 0.
    states: len(sentence)
    initial: {equals: 0}
    equals: prev(word_pos) + prev(word_end)
  word:
    description: The word that stands at that place in the sentence.
    states: words
    equals: sentence[word_pos]
  state_pos:
    description: How far we have come through the word.
    states: max(lengths)
    initial: {equals: 0}
    equals: 0 if prev(word_end) else prev(state_pos) + prev(state_trans)
  state:
    description: The number of this state among those of all the words, laid end to end.
    states: sum(lengths)
    equals: first_state[word] + state_pos
  state_trans:
    description: A coin that says whether to move on after this frame.
    states: 2
    parents: [state]
    table: {every_row: [0.75, 0.25]}
  word_end:
    description: Whether the word ends here, by moving on from its last state.
    states: 2
    equals: state_trans and state_pos == lengths[word] - 1
  observation:
    description: What is measured in this frame.
    dim: 1
    observed: true
    parents: [state]
    gaussian:
      means: [0, 3, 6, 9, 12, 15, 18]
      variances: [1, 1, 1, 1, 1, 1, 1]

until: word_end and word_pos == len(sentence) - 1
