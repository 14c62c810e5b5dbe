name: word-streams
description: >
  The base of the word models. Audio and video each run left to right through the words of a known sentence,
  and either may lead the other by a word for as long as it likes.

constants:
  words: [zero, one, two, three, four, five, six, seven, eight, nine]
  audio_states: 5
  video_states: 3
  mixtures: 3
  audio_weight: 1
  video_weight: 1

inputs:
  sentence: {list_of: words}

roles:                        # how `fit`, `align`, `compare` and `enroll` find their way about the model
  transcript: sentence
  vocabulary: words
  position: stream.word_pos
  word: stream.word
  word_state: stream.state_pos
  phone_constants: {audio_states: 3, video_states: 2}   # with a lexicon, each "word" is a phone
  robust_constants: {mixtures: [3, 6]}                  # the published value, and one that has room for noisy copies
  robust_features:                                      # the published MFCCs, and ones that show more of the voice
    mfcc(shift_ms=11) | deltas: mfcc(window_ms=32, shift_ms=11, cepstra=16, energy=false) | deltas

plates:
  stream:                     # `other` is the opposite stream; `others` also serves when there are more or fewer
    instances:
      audio: {length: audio_states, lead: 1, stream_weight: audio_weight}
      video: {length: video_states, lead: -1, stream_weight: video_weight}
    nodes:
      word_pos:               # WP
        description: Which word of the sentence the stream is in, counting from 0.
        states: len(sentence)
        initial: {equals: 0}
        equals: prev(word_pos) + prev(word_trans)
      word:                   # W
        description: The word that stands at that place in the sentence.
        states: words
        equals: sentence[word_pos]
      state_pos:              # SP
        description: How far the stream has come through its word. It stays or moves one state on, and starts again with
          each word.
        states: length
        initial: {equals: 0}
        equals: 0 if prev(word_trans) else min(prev(state_pos) + prev(state_trans), length - 1)
      state:                  # C
        description: One number for the word and the place in it, so that each such pair has its own distributions.
        states: len(words) * length
        equals: word * length + state_pos
      observation:            # O
        description: The stream's features in this frame, which is what is heard or seen.
        observed: true
        parents: [state]
        gaussian: {mixtures: mixtures, relative_floor: 0.01}
        weight: stream_weight
      last_state:             # LS
        description: Whether the stream is in the last state of its word.
        states: 2
        equals: state_pos == length - 1
      last_word:
        description: Whether the stream is in the last word of the sentence.
        states: 2
        equals: word_pos == len(sentence) - 1
      leading:
        description: Whether this stream is a word ahead of the other.
        states: 2
        equals: word_advance == lead
      state_trans:            # T
        description: A coin that says whether the stream moves on after this frame. Its bias depends on where all the
          streams are.
        states: 2
        parents: [state, others.state]
        # Most pairs of states are rare, so they lean on the stream's own state. The coin starts low because waiting
        # in a last state is free: a fair coin would make the first alignment rush to the end and stay there.
        table: {backoff: [state], every_row: [0.98, 0.02]}
      word_trans:             # WT
        description: Whether the stream enters the next word now. It may do so alone, but never gets two words ahead.
        states: 2
        equals: state_trans and last_state and not last_word and not leading

nodes:
  word_advance:               # WA
    description: Who is ahead. It is 1 if the audio is a word ahead, -1 if the video is, and otherwise 0.
    states: {from: -1, to: 1}
    equals: audio.word_pos - video.word_pos
  eos:
    description: The end of the sentence, which comes when all streams leave the last state of the last word at once.
    states: 2
    equals: all(stream.last_word, stream.last_state, stream.state_trans)

until: eos

clusters: [audio, video]

streams:                      # for each node, the first pipeline that the recordings can supply
  audio.observation:
    - mfcc(shift_ms=11) | deltas
    - precomputed(audio)
  video.observation:
    - lips | deltas
    - precomputed(video) | center | deltas
    - mouth_dct | center | pca(components=3) | deltas
