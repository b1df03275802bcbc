# The SST-2 rows of Wang et al. (2023), tables 3 and 4.
# Reduced: RMLM's defender is bert-tiny, with its settings, and the joint stage takes 8 epochs, batched by length.
datasets: [sst2]
victims: [wordcnn, lstm]
defenses: [none, at, sem, flooding-x]
attacks: [pwws, textfooler, bert-attack]
samples: 1000
also:
  - samples: 200
    defenses:
      - none
      - name: rmlm
        defender: google/bert_uncased_L-2_H-128_A-2
        defender_epochs: 2
        defender_rate: 2.0e-4
        copy_share: 0.25
        epochs: 8
        group_by_length: true
