# The Flooding-X and RMLM rows of Wang et al. (2023), tables 3 and 4, with the settings and the attacks of their code.
# RMLM guards victims that read its defender's WordPieces, so those also run undefended.
# Reduced: RMLM's defender is bert-tiny, and the joint stage takes 8 epochs in place of 20, batched by length.
# The head's rate is 1e-4 in place of 1e-5, to make up for its width of 128 and for the fewer steps.
datasets: [sst2]
victims: [wordcnn, lstm]
defenses: [none, flooding-x]
attacks: ["pwws:compat=rmlm", "textfooler:compat=rmlm", "bert-attack:compat=rmlm"]
samples: 200
similarity: false
also:
  - victims:
      - {name: wordcnn, wordpieces: google/bert_uncased_L-2_H-128_A-2, embeddings: code}
      - {name: lstm, wordpieces: google/bert_uncased_L-2_H-128_A-2, embeddings: code}
    defenses:
      - none
      - name: rmlm
        defender: google/bert_uncased_L-2_H-128_A-2
        mix: code
        synonyms: embedding
        stage1_rate: 0.25
        stage1_width: 32
        head_rate: 1.0e-4
        epochs: 8
        group_by_length: true
        threshold_rows: 2000
