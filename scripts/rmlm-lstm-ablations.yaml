# RMLM on the LSTM as its authors' code builds it, and with one of their settings at a time put back to our default.
# Reduced: the defender is bert-tiny, the victim trains for 13 epochs, and the joint stage for 2.
datasets: [sst2]
victims: [{name: lstm, epochs: 13, wordpieces: google/bert_uncased_L-2_H-128_A-2, embeddings: code}]
defenses:
  - &authors
    name: rmlm
    defender: google/bert_uncased_L-2_H-128_A-2
    mix: code
    synonyms: embedding
    stage1_rate: 0.25
    stage1_width: 32
    head_rate: 1.0e-4
    epochs: 2
    batch_size: 32
    group_by_length: true
    threshold_rows: 2000
  - {<<: *authors, mix: paper, synonyms: wordnet}
  - {<<: *authors, head_rate: 1.0e-5}
attacks: ["pwws:compat=rmlm", "textfooler:compat=rmlm"]
samples: 200
similarity: false
also:
  - victims: [{name: lstm, epochs: 13, wordpieces: google/bert_uncased_L-2_H-128_A-2}]
    defenses: [*authors]
